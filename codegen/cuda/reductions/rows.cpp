// A row reduction in which each team of threads takes one row.

#include "codegen/cuda/reductions/row.h"

namespace ingot::codegen::cuda {
namespace {

/// Two blocks with long rows share a multiprocessor, so that one loads while the other computes.
constexpr int kLongRowBlocks = 2;

/// The operands of a long row that several sweeps need. Such a row fits no registers, and the rows
/// of all blocks together can exceed the cache, so the block first copies it to shared memory and
/// reads global memory only once. A thread copies just what it reads itself, and needs no barrier.
class StagedRow {
public:
  StagedRow(const Kernel& kernel, RowShape shape, const Target& target)
      : kernel_(kernel), shape_(shape) {
    if (!shape.isLong())
      return;
    const int64_t most = std::min(kPortableSharedBytes,
                                  (target.sharedBytes - kReservedSharedBytes) / kLongRowBlocks) -
                         kCombineRowBytes;
    for (mlir::BlockArgument input : kernel.body->getArguments()) {
      if (!isCopyable(input) || sweepsThatNeed(input) < 2)
        continue;
      if (const int64_t size = kernel.space.back() * ir::bytesOf(input.getType());
          bytes_ + size <= most)
        operands_.emplace_back(input, std::exchange(bytes_, bytes_ + size));
    }
  }

  int64_t bytes() const { return bytes_; }

  void fetch(Source& s, RowPrinter& printer, const Point& row) const {
    if (operands_.empty())
      return;
    printer.forEachStrip(row, [&](Strip&) {
      for (const Operand& operand : operands_) {
        const Leaf& leaf = kernel_.leafOf(operand.first);
        s.line("copyAsync<{}>({}, &{});", shape_.width, addressOf(operand),
               row.at(*kernel_.axis, "column").element(leaf.argument, leaf.at));
      }
    });
    s.line("awaitCopies();");
  }

  void supply(Strip& strip) const {
    for (const Operand& operand : operands_)
      strip.loadFrom(operand.first, addressOf(operand), chunkOf(operand.first));
  }

private:
  /// A leaf, and the offset of its row in shared memory.
  using Operand = std::pair<mlir::BlockArgument, int64_t>;

  static int64_t chunkOf(mlir::Value input) { return kVectorBytes / ir::bytesOf(input.getType()); }

  static std::string addressOf(const Operand& operand) {
    return fmt::format("sharedAt<{}>({}) + column", typeName(operand.first.getType()).str(),
                       operand.second);
  }

  /// Whether a leaf is a load of whole aligned chunks that no other row shares.
  bool isCopyable(mlir::BlockArgument input) const {
    const Leaf& leaf = kernel_.leafOf(input);
    return leaf.kind == Leaf::Kind::load && shape_.width % chunkOf(input) == 0 &&
           accessWidth(kernel_.arguments[leaf.argument], leaf.at, *kernel_.axis) ==
               chunkOf(input) &&
           !llvm::is_contained(leaf.at.strides, 0);
  }

  int64_t sweepsThatNeed(mlir::BlockArgument input) const {
    auto need = [&](llvm::ArrayRef<mlir::Value> values) {
      return llvm::any_of(values, [&](mlir::Value value) {
        return llvm::is_contained(kernel_.leavesBehind(value), input);
      });
    };
    return llvm::count_if(kernel_.sweeps(),
                          [&](const auto& each) { return need(inputsOf(each)); }) +
           (need(valuesOf(kernel_.pointStores())) ? 1 : 0);
  }

  const Kernel& kernel_;
  RowShape shape_;
  llvm::SmallVector<Operand> operands_;
  int64_t bytes_ = 0;
};

} // namespace

Grid emitRowReduction(const Kernel& kernel, SumOrder order, const Target& target) {
  const RowShape shape = RowShape::of(kernel, order);
  const llvm::ArrayRef<int64_t> outer = llvm::ArrayRef(kernel.space).drop_back();
  const int64_t rows = ir::product(outer);
  const int threads = shape.threads > kWarp ? static_cast<int>(shape.threads) : 4 * kWarp;
  const int64_t teams = threads / shape.threads;

  Source s;
  s.line("const int lane = threadIdx.x % {};", shape.threads);
  s.line("const Index slot = {} * {} + threadIdx.x / {};", kBlock, teams, shape.threads);
  // Threads without a row repeat the last one, because shuffles need the whole warp.
  s.line("const Index row = slot < {0} ? slot : {0} - 1;", rows);
  Point row = Point(kernel, s).at(unflatten(s, "row", outer));
  RowPrinter printer(kernel, order, teams, s);
  const StagedRow staged(kernel, shape, target);
  staged.fetch(s, printer, row);
  printer.supply = [&](Strip& strip) { staged.supply(strip); };
  printer.reduce(row);
  s.line("if (slot != row) return;");
  printer.store(row);
  return {.definitions = reducerDefinitions(),
          .body = s.take(),
          .blocks = llvm::divideCeilSigned(rows, teams),
          .threads = threads,
          .sharedBytes = staged.bytes(),
          .residentBlocks = shape.isLong() ? kLongRowBlocks : 1};
}

} // namespace ingot::codegen::cuda
