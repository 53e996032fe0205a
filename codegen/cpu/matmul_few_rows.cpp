// Matmul with a few rows, as in decoding. Its time is that of reading the right operand, so that is
// read once, straight into registers. Each sum still takes its terms in order, and has the bits
// that the tiled kernel gives.
//
// A weight [outputs, inputs] runs along the depth: a vector's worth of columns is transposed as it
// is loaded, while the next columns are prefetched in the order of memory. An operand that runs
// along its columns is added line by line to sums that stay in L1. If it is small enough to stay in
// L2, as a recurrent layer's weight does, it is read a strip of columns at a time instead, into
// sums that stay in registers.
//
// A grouped_matmul with far fewer rows than groups is a batch of products of one row.

#include "codegen/cpu/bf16.h"
#include "codegen/cpu/emitters.h"
#include "codegen/cpu/matmul_left.h"
#include "codegen/cpu/row_groups.h"
#include "codegen/cpu/transposed_fold.h"

namespace ingot::codegen::cpu {
namespace {

/// With more rows, loading and storing the sums takes longer than packing would.
constexpr int64_t kMostRowsInMemory = 8;
/// Fewer vectors of sums in memory would wait for their own stores.
constexpr int64_t kFewestVectorsInMemory = 4;
/// The left operand stays in L2, and the sums in L1.
constexpr int64_t kMostLeftWords = 1 << 17;
constexpr int64_t kMostSums = 4096;
/// The words of the right operand that one task reads, at the least.
constexpr int64_t kTaskWords = 1 << 14;
constexpr int64_t kLinesAhead = 8;
/// Each sum waits for its last term, so fewer columns at a time could not keep up with memory.
constexpr int64_t kWidth = 16;
constexpr int64_t kMostStripVectors = 8;
/// More rows of the left operand may compete for one set of L1, unless they are packed.
constexpr int64_t kMostRowsInPlace = 6;

class FewRowEmitter {
public:
  explicit FewRowEmitter(KernelBuilder& k)
      : k_(k), groups_(RowGroups::of(k)), left_(k, k.kernel.input(k.kernel.anchor->getOperand(0))),
        right_(k.kernel.input(k.kernel.anchor->getOperand(1))),
        rowAxis_(std::ssize(k.kernel.space) - 2), down_(groups_ ? 1 : rowAxis_), across_(down_ + 1),
        rows_(groups_ ? 1 : k.kernel.space[rowAxis_]), columns_(k.kernel.space.back()),
        terms_(ir::shapeOf(k.kernel.anchor->getOperand(0)).back()),
        words_(llvm::divideCeilSigned(terms_, left_.termsPerWord())),
        transposes_(runsAlong(k.kernel, right_, down_, across_)), width_(k.lanes) {
    if (columns_ >= kWidth && rows_ * kWidth / k.lanes <= k.target.registers / 2)
      width_ = std::max(width_, kWidth);
    const int64_t sums = k.target.registers * 5 / 8;
    const int64_t cached = k.target.cacheBytes * std::min<int64_t>(k.target.cores, 2);
    takesStrips_ = !groups_ && !transposes_ && rows_ <= sums && columns_ >= k.lanes &&
                   terms_ * columns_ * storedBytes() <= cached;
    if (takesStrips_) {
      const int64_t share = std::max<int64_t>(columns_ / k.lanes / k.target.cores, 1);
      width_ =
          k.lanes * std::bit_floor<uint64_t>(std::min({sums / rows_, kMostStripVectors, share}));
    }
  }

  bool isSuitable() const {
    if (groups_ && ((*groups_)->isOuter || 2 * (*groups_)->rows > (*groups_)->count))
      return false;
    if (left_.isTransposed() || words_ < k_.lanes || rows_ * words_ > kMostLeftWords)
      return false;
    if (takesStrips_)
      return true;
    return transposes_
               ? rows_ <= k_.lanes && columns_ >= k_.lanes
               : rows_ <= kMostRowsInMemory && columns_ >= kFewestVectorsInMemory * k_.lanes;
  }

  int64_t run() {
    ir::Dims tasks(llvm::ArrayRef(k_.kernel.space).drop_back(groups_ ? 1 : 2));
    const Blocks columns = {columns_, blockFor(ir::product(tasks))};
    tasks.push_back(columns.count());
    const Vals place = k_.unflatten(k_.task(), tasks);
    const Evaluator batch = Evaluator(k_).at(llvm::ArrayRef(place).drop_back());
    const Val firstRow = groups_ ? place[0] : k_.index(0);
    const Val group = groups_ ? groups_->groupOf(firstRow) : Val();
    const Evaluator matrix = groups_ ? groups_->matrixOf(group) : batch;
    const Val begin = columns.begin(place.back());
    const Val end = columns.end(begin);

    left_.prepare({.leftInPlace = left_.pitch() && (!takesStrips_ || rows_ <= kMostRowsInPlace),
                   .band = rows_,
                   .depth = {words_, static_cast<int64_t>(llvm::alignTo(words_, k_.lanes))},
                   .rows = {rows_, rows_}});
    const Matrix left = left_.band(batch, firstRow, k_.index(0), k_.index(terms_));
    // The last vector of columns may reach back before the block.
    const int64_t pitch = columns.block + width_;
    const Matrix sums = Matrix{k_.scratch(rows_ * pitch), pitch}.from(0, k_.index(width_) - begin);
    if (transposes_)
      k_.withLanes(width_, [&] {
        k_.forRange(begin, end, width_,
                    [&](Val column) { sumInRegisters(matrix, left, sums, column); });
      });
    else if (takesStrips_)
      k_.forRange(begin, end, width_, [&](Val column) { sumStrip(matrix, left, sums, column); });
    else
      sumInMemory(matrix, left, sums, begin, end);

    Evaluator epilogue = batch;
    epilogue.hoistStores();
    k_.forRange(0, rows_, 1, [&](Val row) {
      storeRow(k_, epilogue.at(rowAxis_, firstRow + row), begin, end, [&](Val column, Mask) {
        const Val sum = k_.load(sums.at(row, column));
        return groups_ ? select(group < (*groups_)->count, sum, 0) : sum;
      });
    });
    return ir::product(tasks);
  }

private:
  /// Small tasks let threads end together. But lines that are cut short are slow to read.
  int64_t blockFor(int64_t matrices) const {
    const int64_t least = llvm::divideCeilSigned(kTaskWords, words_);
    const int64_t share =
        llvm::divideCeilSigned(columns_, llvm::divideCeilSigned(k_.target.cores, matrices));
    const int64_t block =
        transposes_ ? least : std::max({least, share, kFewestVectorsInMemory * k_.lanes});
    return llvm::alignTo(std::min({block, columns_, kMostSums / rows_}), width_);
  }

  Range depth() const {
    return {down_, terms_, k_.index(0), k_.index(terms_), false, left_.termsPerWord()};
  }

  Val addProduct(Val sum, Pointer factor, Val right) const {
    const Val left = k_.load(factor, 0);
    return left_.termsPerWord() == 1 ? fma(left, right, sum) : dotPairs(k_, left, right, sum);
  }

  /// The size of the right operand's elements in memory, which may be rounded as they are read.
  int64_t storedBytes() const {
    int64_t bytes = 1;
    for (const mlir::BlockArgument leaf : k_.kernel.leavesBehind(right_))
      bytes = std::max(bytes, ir::bytesOf(leaf.getType()));
    return bytes;
  }

  void sumInRegisters(const Evaluator& batch, const Matrix& left, const Matrix& sums, Val wanted) {
    const Val column = columns_ % k_.lanes == 0 ? wanted : atMost(wanted, columns_ - k_.lanes);
    const Evaluator next = batch.at(across_, atMost(column + k_.lanes, columns_ - k_.lanes));
    // What one word of all these columns takes in memory.
    const int64_t bytes = k_.lanes * left_.termsPerWord() * storedBytes();
    const auto take = [&](Val first, llvm::ArrayRef<Val> words, Vals partial) {
      const Matrix factors = left.from(0, first);
      for (auto [word, right] : llvm::enumerate(words))
        for (int64_t row = 0; row < rows_; ++row)
          partial[row] = addProduct(partial[row], factors.at(row, word), right);
      return partial;
    };
    // Prefetches that come in bursts reach only four fifths of the bandwidth.
    const auto fetchAhead = [&](Val word) {
      for (int64_t line = 0; line < bytes; line += kCacheLine)
        next.prefetch(right_, word * bytes + line);
      k_.keepOrder();
    };
    const Vals totals = foldTransposed(k_, batch, right_, depth(), {across_, columns_, column, {}},
                                       Vals(rows_, k_.constant(0)), take, fetchAhead);
    for (auto [row, total] : llvm::enumerate(totals))
      k_.store(sums.at(row, column), total);
  }

  void sumStrip(const Evaluator& batch, const Matrix& left, const Matrix& sums, Val wanted) {
    const Val column = columns_ % width_ == 0 ? wanted : atMost(wanted, columns_ - width_);
    Vals starts;
    for (int64_t offset = 0; offset < width_; offset += k_.lanes)
      starts.push_back(column + offset);
    const auto addWord = [&](Val word, Vals partial) {
      const Vals right = wordsAcross(batch, right_, depth(), word * left_.termsPerWord(),
                                     {across_, columns_, column, {}}, starts);
      const Matrix factors = left.from(0, word);
      for (auto [i, sum] : llvm::enumerate(partial))
        sum = addProduct(sum, factors.at(i / starts.size(), 0), right[i % starts.size()]);
      return partial;
    };
    const Vals totals = k_.fold(0, words_, 1, Vals(rows_ * starts.size(), k_.constant(0)), addWord);
    for (auto [i, total] : llvm::enumerate(totals))
      k_.store(sums.at(i / starts.size(), starts[i % starts.size()]), total);
  }

  void sumInMemory(const Evaluator& batch, const Matrix& left, const Matrix& sums, Val begin,
                   Val end) {
    k_.forRange(begin, end, k_.lanes, [&](Val column) {
      for (int64_t row = 0; row < rows_; ++row)
        k_.store(sums.at(row, column), k_.constant(0));
    });
    pack(k_, batch, right_, depth(), {across_, columns_, begin, end},
         [&](Val word, Val offset, Val right) {
           const Val column = begin + offset;
           for (int64_t term = 0; term < left_.termsPerWord(); ++term)
             batch.at(down_, word * left_.termsPerWord() + (kLinesAhead + term))
                 .at(across_, column)
                 .prefetch(right_);
           for (int64_t row = 0; row < rows_; ++row) {
             const Pointer sum = sums.at(row, column);
             k_.store(sum, addProduct(k_.load(sum), left.at(row, word), right));
           }
         });
  }

  KernelBuilder& k_;
  std::optional<RowGroups> groups_;
  LeftOperand left_;
  mlir::Value right_;
  /// The result's last axis but one, and the right operand's last two.
  int64_t rowAxis_, down_, across_;
  int64_t rows_, columns_, terms_, words_;
  /// The right operand runs along the depth.
  bool transposes_;
  /// The columns that are summed together in registers.
  int64_t width_;
  bool takesStrips_ = false;
};

} // namespace

std::optional<int64_t> emitFewRowMatmul(KernelBuilder& k) {
  FewRowEmitter emitter(k);
  return emitter.isSuitable() ? std::optional(emitter.run()) : std::nullopt;
}

} // namespace ingot::codegen::cpu
