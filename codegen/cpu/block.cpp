#include "codegen/cpu/block.h"

#include "codegen/cpu/vector_math.h"
#include "codegen/cpu/workload.h"

#include <numeric>

namespace ingot::codegen::cpu {
namespace {

/// The vector instructions of a block, roughly, beyond which it takes too long to compile.
constexpr int64_t kMostInstructions = 640;
/// A task takes this many blocks along an outer axis before any other axis grows, so that it uses
/// several neighbouring cache lines of a transposed operand.
constexpr int64_t kBlocksAcross = 4;

int64_t pointsOf(const Extents& extents) {
  return ir::product(llvm::map_to_vector(extents, [](const Extent& each) { return each.count; }));
}

std::vector<int64_t> offsetsOf(const Extents& extents, const ir::Layout& at) {
  std::vector<int64_t> offsets = {0};
  for (const Extent& extent : extents) {
    std::vector<int64_t> finer;
    for (const int64_t offset : offsets)
      for (int64_t i = 0; i < extent.count; ++i)
        finer.push_back(offset + i * extent.step * at.strides[extent.axis]);
    offsets = finer;
  }
  return offsets;
}

} // namespace

int64_t Block::points() const { return pointsOf(outer) * pointsOf(inner); }

int64_t Block::vectors(int64_t lanes) const {
  return pointsOf(outer) * llvm::divideCeilSigned(pointsOf(inner), lanes);
}

bool Block::spans(int64_t axis) const {
  return llvm::any_of(llvm::concat<const Extent>(outer, inner),
                      [&](const Extent& extent) { return extent.axis == axis; });
}

std::vector<Offsets> Block::offsets(const ir::Layout& at, int64_t lanes) const {
  const std::vector<int64_t> within = offsetsOf(inner, at);
  std::vector<Offsets> vectors;
  for (const int64_t start : offsetsOf(outer, at))
    for (int64_t point = 0; point < std::ssize(within); ++point) {
      if (point % lanes == 0)
        vectors.emplace_back(lanes, kUnused);
      vectors.back()[point % lanes] = start + within[point];
    }
  return vectors;
}

Block Block::mapped(llvm::function_ref<Extent(Extent)> map) const {
  return {llvm::map_to_vector<3>(outer, map), llvm::map_to_vector<3>(inner, map)};
}

Extents foldIntoLanes(llvm::ArrayRef<int64_t> sizes, int64_t lanes, int64_t mostVectors) {
  Extents extents;
  int64_t points = 1;
  for (int64_t axis = std::ssize(sizes) - 1; axis >= 0 && points < lanes; --axis) {
    if (sizes[axis] == 1)
      continue;
    int64_t count = sizes[axis];
    if (points * count > lanes)
      count = std::min({count, lanes / std::gcd(points, lanes), mostVectors * lanes / points});
    extents.insert(extents.begin(), {axis, count});
    if (count < sizes[axis])
      break;
    points *= count;
  }
  return extents;
}

int64_t mostVectorsOf(const Kernel& kernel) {
  Values results = valuesOf(kernel.stores);
  results.append(inputsOf(kernel.reductions));
  const auto work = std::max<int64_t>(
      {Workload(kernel).of(results), std::ssize(kernel.body->getOperations()), 1});
  return std::max<int64_t>(kMostInstructions / work, 1);
}

void forParts(KernelBuilder& k, const Blocks& parts, Val begin, Val end,
              llvm::function_ref<void(Val, int64_t)> body) {
  const int64_t whole = parts.size / parts.block * parts.block;
  if (whole > 0)
    k.forRange(begin, whole == parts.size ? end : atMost(end, whole), parts.block,
               [&](Val start) { body(start, parts.block); });
  if (whole < parts.size)
    k.when(end == parts.size, [&] { body(k.index(whole), parts.size - whole); });
}

int64_t forBlocks(KernelBuilder& k, llvm::ArrayRef<int64_t> sizes, const Block& block,
                  int64_t blocksInTask, llvm::function_ref<void(const Vals&, const Block&)> body) {
  auto parts = llvm::map_to_vector(sizes, [](int64_t size) { return Blocks{size, 1}; });
  for (const Extent& extent : llvm::concat<const Extent>(block.outer, block.inner))
    parts[extent.axis].block = extent.count;
  // The blocks of a task along each axis.
  ir::Dims shares(sizes.size(), 1);
  for (const Extent& extent : block.outer)
    if (ir::product(shares) * kBlocksAcross * kBlocksAcross <= blocksInTask)
      shares[extent.axis] = std::min(parts[extent.axis].count(), kBlocksAcross);
  ir::Dims tasks(sizes.size());
  for (int64_t axis = std::ssize(sizes) - 1; axis >= 0; --axis) {
    const int64_t room = shares[axis] * std::max<int64_t>(blocksInTask / ir::product(shares), 1);
    tasks[axis] = llvm::divideCeilSigned(parts[axis].count(), room);
    shares[axis] = llvm::divideCeilSigned(parts[axis].count(), tasks[axis]);
  }

  const Vals task = k.unflatten(k.task(), tasks);
  Vals corner(sizes.size());
  const auto walk = [&](const auto& self, int64_t axis, const Block& own) -> void {
    if (axis == std::ssize(sizes)) {
      body(corner, own);
      return;
    }
    const Blocks share = {sizes[axis], shares[axis] * parts[axis].block};
    const Val begin = share.begin(task[axis]);
    forParts(k, parts[axis], begin, share.end(begin), [&](Val start, int64_t count) {
      corner[axis] = start;
      self(self, axis + 1,
           own.mapped([&](Extent each) { return each.axis == axis ? Extent{axis, count} : each; }));
    });
  };
  walk(walk, 0, block);
  return ir::product(tasks);
}

Vals BlockEvaluator::operator[](mlir::Value value) {
  if (const auto known = known_.find(value); known != known_.end())
    return known->second;
  mlir::Operation* op = value.getDefiningOp();
  Vals vectors = op ? emitOp(op) : emitLeaf(mlir::cast<mlir::BlockArgument>(value));
  if (vectors.empty()) {
    uniform_.insert(value);
    vectors.assign(block_.vectors(k_.lanes), corner_[value]);
  }
  return known_[value] = vectors;
}

Vals BlockEvaluator::emitLeaf(mlir::BlockArgument value) {
  const Leaf& leaf = k_.kernel.leafOf(value);
  std::vector<Offsets> offsets = block_.offsets(leaf.at, k_.lanes);
  if (*llvm::max_element(offsets.back()) == 0)
    return {};
  if (leaf.kind == Leaf::Kind::load) {
    // From one base, so that LLVM merges the loads that taps have in common.
    for (Offsets& vector : offsets)
      for (int64_t& offset : vector)
        offset += offset == kUnused ? 0 : leaf.at.offset;
    const ir::Layout base(leaf.at.sizes, leaf.at.strides);
    return loadVectors(k_, corner_.addressOf(leaf.argument, value.getType(), base), offsets);
  }
  return llvm::map_to_vector<4>(offsets, [&](const Offsets& vector) {
    const auto steps = llvm::map_to_vector(vector, [&](int64_t offset) {
      return llvm::APInt(value.getType().getIntOrFloatBitWidth(), std::max<int64_t>(offset, 0));
    });
    const Val first = corner_[value];
    return first + k_.emit<mlir::arith::ConstantOp>(
                       mlir::DenseElementsAttr::get(k_.vectorOf(value.getType()), steps));
  });
}

Vals BlockEvaluator::emitOp(mlir::Operation* op) {
  // A long sum's earlier terms come before the loads of this one, which would else wait in
  // registers.
  for (const mlir::Value operand : llvm::reverse(op->getOperands()))
    if (operand.getDefiningOp())
      (*this)[operand];
  const auto operands =
      llvm::map_to_vector(op->getOperands(), [&](mlir::Value x) { return (*this)[x]; });
  if (llvm::all_of(op->getOperands(), [&](mlir::Value x) { return uniform_.contains(x); }))
    return {};
  Vals results;
  for (size_t i = 0; i < operands.front().size(); ++i) {
    auto isAlike = [&](size_t other) {
      return llvm::all_of(
          operands, [&](const Vals& x) { return mlir::Value(x[other]) == mlir::Value(x[i]); });
    };
    size_t first = 0;
    while (!isAlike(first))
      ++first;
    const auto own = llvm::map_to_vector(operands, [&](const Vals& x) { return x[i]; });
    results.push_back(first < i ? Val(results[first]) : vectorize(k_, op, own));
  }
  return results;
}

void BlockEvaluator::store(llvm::ArrayRef<Store> stores) {
  const auto values =
      llvm::map_to_vector(stores, [&](const Store& store) { return (*this)[store.value]; });
  for (auto [store, vectors] : llvm::zip(stores, values))
    storeVectors(k_, corner_.addressOf(store.argument, store.element, store.at),
                 block_.offsets(store.at, k_.lanes), vectors);
}

} // namespace ingot::codegen::cpu
