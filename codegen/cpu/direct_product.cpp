#include "codegen/cpu/direct_product.h"

#include "codegen/cpu/block.h"
#include "codegen/cpu/tile_product.h"

#include <numeric>

namespace ingot::codegen::cpu {
namespace {

/// Bounds the code of one step along the depth.
constexpr int64_t kMostProducts = 128;
/// Rows whose stride is a multiple of this many elements compete for few sets of L1.
constexpr int64_t kSetElements = 512;
constexpr int64_t kMostRowsInSets = 8;
/// Up to this depth, a CPU overlaps one block's sums with the next one's.
constexpr int64_t kShallow = 16;

// Rough estimates in cycles, for a core that starts two FMAs, shuffles or loads in each.
constexpr double kFmaLatency = 4;
constexpr double kTaskCycles = 8000;
constexpr double kBlockCycles = 4;
/// Packed tiles prefetch, which no estimate here counts, so they keep what is close.
constexpr double kMargin = 0.8;

double real(int64_t count) { return static_cast<double>(count); }

int64_t evenCount(int64_t size, int64_t most) {
  return llvm::divideCeilSigned(size, llvm::divideCeilSigned(size, std::max<int64_t>(most, 1)));
}

/// An operand that is one load, perhaps converted.
struct Operand {
  static std::optional<Operand> of(const Kernel& kernel, mlir::Value tensor) {
    const mlir::Value value = kernel.input(tensor);
    const auto leaves = kernel.leavesBehind(value);
    if (leaves.size() != 1 || kernel.leafOf(leaves.front()).kind != Leaf::Kind::load)
      return std::nullopt;
    return Operand{value, leaves.front(), kernel.leafOf(leaves.front())};
  }

  Vals load(KernelBuilder& k, const Evaluator& corner, const Block& block) const {
    return loadVectors(k, corner.addressOf(leaf.argument, loaded.getType(), leaf.at),
                       block.offsets(leaf.at, k.lanes), [&](Val piece) {
                         Evaluator converter(k);
                         converter.give(loaded, piece);
                         return converter.real(value);
                       });
  }

  /// A conversion counts as a shuffle.
  Traffic traffic(const Block& block, int64_t lanes) const {
    Traffic traffic = Traffic::of(block.offsets(leaf.at, lanes));
    if (!value.getType().isF32())
      traffic.shuffles += traffic.accesses * (value == loaded ? 1 : 2);
    return traffic;
  }

  mlir::Value value, loaded;
  Leaf leaf;
};

/// Blocks are over the axes of the batch, the left operand's axes of rows, and the columns.
class DirectProduct {
public:
  struct Plan {
    Block block;
    /// The terms in one step along the depth.
    int64_t terms = 1;
    double cyclesOfBlock = 0;
    int64_t blocks = 0;
  };

  DirectProduct(KernelBuilder& k, Operand left, Operand right)
      : k_(k), left_(std::move(left)), right_(std::move(right)), depth_(k.kernel.leftAxes.depth),
        sizes_(llvm::ArrayRef(k.kernel.space).drop_back(2)), firstRow_(std::ssize(sizes_)) {
    sizes_.append(k.kernel.leftAxes.rows);
    sizes_.push_back(k.kernel.space.back());
    column_ = std::ssize(sizes_) - 1;
    run_ = column_ - 1;
  }

  std::optional<Plan> choose() const {
    std::vector<Plan> plans;
    for (const Block& block : candidates()) {
      plans.push_back(estimate(block, 1));
      // Neighbouring terms come in one load.
      const int64_t most = llvm::bit_floor<uint64_t>(kMostProducts / block.vectors(k_.lanes));
      const int64_t terms = std::min({depth_.back(), k_.lanes, most});
      if (terms > 1 &&
          (left_.leaf.at.strides.back() == 1 || right_.leaf.at.strides[firstRow_] == 1))
        plans.push_back(estimate(block, terms));
    }
    const Plan best = std::ranges::min(plans, {}, [&](const Plan& plan) {
      return plan.cyclesOfBlock * real(llvm::divideCeilSigned(plan.blocks, k_.target.cores));
    });
    return best.cyclesOfBlock * real(best.blocks) < kMargin * cyclesOfPackedTiles()
               ? std::optional(best)
               : std::nullopt;
  }

  int64_t emit(const Plan& plan) {
    Evaluator shared(k_);
    shared.hoistStores();
    const auto blocksInTask = static_cast<int64_t>(kTaskCycles / plan.cyclesOfBlock) + 1;
    return forBlocksInOrder(plan.block, blocksInTask, [&](const Vals& at, const Block& block) {
      const Vals zeros(block.vectors(k_.lanes), k_.constant(0));
      const Evaluator left = Evaluator(k_).at(llvm::ArrayRef(at).drop_back());
      const Evaluator matrix =
          shared.at(llvm::ArrayRef(at).take_front(firstRow_)).at(firstRow_ + 1, at.back());
      const Vals sums = addTerms(block, plan.terms, 0, left, matrix, k_.index(0), zeros);
      Val row = k_.index(0);
      for (int64_t axis = firstRow_; axis < column_; ++axis)
        row = row * sizes_[axis] + at[axis];
      BlockEvaluator points(k_, matrix.at(firstRow_, row), ofResult(block));
      points.give(k_.kernel.anchorResult, sums);
      points.store(k_.kernel.stores);
    });
  }

private:
  /// `forBlocks`. Matrices that are interleaved in the left operand, as a convolution's groups are,
  /// take turns within each row.
  int64_t forBlocksInOrder(const Block& block, int64_t blocksInTask,
                           llvm::function_ref<void(const Vals&, const Block&)> body) {
    auto order = llvm::to_vector(llvm::seq(column_ + 1));
    const ir::Dims& strides = left_.leaf.at.strides;
    if (firstRow_ > 0 && strides[firstRow_ - 1] > 0 && strides[firstRow_ - 1] < strides[run_])
      std::rotate(&order[firstRow_ - 1], &order[firstRow_], &order[column_]);
    auto placeOf = [&](int64_t axis) { return llvm::find(order, axis) - order.begin(); };
    return forBlocks(
        k_, llvm::map_to_vector(order, [&](int64_t axis) { return sizes_[axis]; }),
        block.mapped([&](Extent each) { return Extent{placeOf(each.axis), each.count}; }),
        blocksInTask, [&](const Vals& corner, const Block& own) {
          body(llvm::map_to_vector<4>(llvm::seq(column_ + 1),
                                      [&](int64_t axis) { return corner[placeOf(axis)]; }),
               own.mapped([&](Extent each) { return Extent{order[each.axis], each.count}; }));
        });
  }

  std::vector<Block> candidates() const {
    const int64_t lanes = k_.lanes;
    const int64_t columns = sizes_.back();
    const int64_t half = k_.target.registers / 2;
    std::vector<Block> blocks;
    auto some = [&](int64_t axis, int64_t count) {
      return Extent{axis, std::clamp<int64_t>(count, 1, sizes_[axis])};
    };
    // Fills the registers that are left with further rows.
    auto add = [&](Block block, int64_t sums) {
      for (int64_t axis = run_; axis >= firstRow_ && !block.spans(axis); --axis) {
        int64_t room = sums / block.vectors(lanes);
        if (left_.leaf.at.strides[axis] % kSetElements == 0)
          room = std::min(room, kMostRowsInSets);
        block.outer.insert(block.outer.begin(), {axis, evenCount(sizes_[axis], room)});
      }
      if (block.vectors(lanes) <= sums)
        blocks.push_back(block);
    };
    const Extent all = {column_, columns};
    // This one needs no registers for shuffles.
    add({{}, {all}}, columns > lanes ? half * 3 / 2 : half);
    add({{}, {some(run_, lanes / std::gcd(columns, lanes)), all}}, half);
    for (const int64_t vectors : {1, 2, 4})
      add({{{column_, evenCount(columns, half / vectors)}}, {some(run_, vectors * lanes)}}, half);
    if (const int64_t matrix = firstRow_ - 1; matrix >= 0) {
      add({{}, {some(matrix, lanes / columns), all}}, half);
      add({{}, {some(matrix, lanes / (sizes_[run_] * columns)), some(run_, lanes), all}}, half);
      add({{all}, {some(matrix, lanes)}}, half);
    }
    return blocks;
  }

  // A block over each tensor's own axes. An operand does not change along the axes that it lacks.

  Block ofLeft(const Block& block, int64_t terms) const {
    Block own = block.mapped(
        [&](Extent each) { return each.axis == column_ ? Extent{0, each.count, 0} : each; });
    own.outer.insert(own.outer.begin(), {run_ + std::ssize(depth_), terms});
    return own;
  }

  Block ofRight(const Block& block, int64_t terms) const {
    Block own = ofResult(block).mapped(
        [&](Extent each) { return each.axis == firstRow_ ? Extent{0, each.count, 0} : each; });
    own.outer.insert(own.outer.begin(), {firstRow_, terms});
    return own;
  }

  Block ofResult(const Block& block) const {
    return block.mapped([&](Extent each) -> Extent {
      if (each.axis == column_)
        return {firstRow_ + 1, each.count};
      if (each.axis < firstRow_)
        return each;
      const auto inside = llvm::ArrayRef(sizes_).drop_back().drop_front(each.axis + 1);
      return {firstRow_, each.count, ir::product(inside)};
    });
  }

  Plan estimate(const Block& block, int64_t terms) const {
    const Traffic left = left_.traffic(ofLeft(block, terms), k_.lanes);
    const Traffic right = right_.traffic(ofRight(block, terms), k_.lanes);
    const Traffic result =
        Traffic::of(ofResult(block).offsets(k_.kernel.stores.front().at, k_.lanes));
    const int64_t depth = ir::product(depth_);
    const double products = real(terms * block.vectors(k_.lanes));
    const double shuffles = real(left.shuffles + right.shuffles);
    const double step = std::max({products / 2, shuffles / 2, (products + shuffles) / 2.5,
                                  real(left.accesses + right.accesses) / 2,
                                  depth > kShallow ? real(terms) * kFmaLatency : 0});
    Plan plan = {block, terms,
                 real(depth) / real(terms) * step + kBlockCycles + real(result.accesses) * 2 +
                     real(result.shuffles) / 2,
                 ir::product(sizes_)};
    for (const Extent& each : llvm::concat<const Extent>(block.outer, block.inner))
      plan.blocks = plan.blocks / sizes_[each.axis] * Blocks{sizes_[each.axis], each.count}.count();
    return plan;
  }

  /// As measured on narrow products, where the costs for each matrix, row and run matter most.
  double cyclesOfPackedTiles() const {
    const int64_t rows = k_.kernel.space[firstRow_];
    const double vectors = real(llvm::divideCeilSigned(sizes_.back(), k_.lanes));
    const double depth = real(ir::product(depth_));
    const double words = depth / real(termsPerWord(k_.target, left_.value.getType()));
    const bool isTransposed = left_.leaf.at.strides[run_] == 1;
    const double runs = real(rows) * depth / real(isTransposed ? sizes_[run_] : depth_.back());
    const double products = real(llvm::alignTo(rows, 8)) * vectors * words * 0.55;
    const bool isPacked = isTransposed || depth_.size() > 1 || run_ > firstRow_;
    const double packing = (isPacked ? real(rows) * words * 0.15 : 0) + runs * 8;
    const double matrix = 120 + real(rows) * 8 + words * vectors * 3 + packing + products;
    return real(ir::product(llvm::ArrayRef(sizes_).take_front(firstRow_))) * matrix;
  }

  /// Adds the terms along the axes of the depth from `level` on. `before` counts the positions
  /// along the earlier ones.
  Vals addTerms(const Block& block, int64_t terms, size_t level, const Evaluator& left,
                const Evaluator& right, Val before, Vals sums) {
    const int64_t axis = column_ + static_cast<int64_t>(level);
    const int64_t size = depth_[level];
    const Val first = before * size;
    if (level + 1 < depth_.size())
      return k_.fold(0, size, 1, sums, [&](Val i, const Vals& partial) {
        return addTerms(block, terms, level + 1, left.at(axis, i), right, first + i, partial);
      });
    auto step = [&](Val i, int64_t count, Vals partial) {
      const Vals b = right_.load(k_, right.at(firstRow_, first + i), ofRight(block, count));
      const Vals a = left_.load(k_, left.at(axis, i), ofLeft(block, count));
      for (size_t j = 0; j < a.size(); ++j)
        partial[j % partial.size()] = fma(a[j], b[j], partial[j % partial.size()]);
      return partial;
    };
    const int64_t whole = size / terms * terms;
    sums = k_.fold(0, whole, terms, sums,
                   [&](Val i, const Vals& partial) { return step(i, terms, partial); });
    return whole < size ? step(k_.index(whole), size - whole, sums) : sums;
  }

  KernelBuilder& k_;
  Operand left_, right_;
  ir::Dims depth_;
  ir::Dims sizes_;
  /// Axes of `sizes_`: the first and the last of the rows, and the columns.
  int64_t firstRow_, run_ = 0, column_ = 0;
};

} // namespace

std::optional<int64_t> emitDirectProduct(KernelBuilder& k) {
  auto op = mlir::cast<ir::MatmulOp>(k.kernel.anchor);
  const std::optional<Operand> left = Operand::of(k.kernel, op.getLhs());
  const std::optional<Operand> right = Operand::of(k.kernel, op.getRhs());
  if (!left || !right || k.kernel.space.back() > 2 * k.lanes)
    return std::nullopt;
  DirectProduct product(k, *left, *right);
  const auto plan = product.choose();
  return plan ? std::optional(product.emit(*plan)) : std::nullopt;
}

} // namespace ingot::codegen::cpu
