#include "codegen/cpu/evaluator.h"

#include "codegen/cpu/vector_math.h"

namespace ingot::codegen::cpu {

Evaluator Evaluator::at(int64_t axis, Val index) const {
  Evaluator inner = *this;
  inner.indices_.resize(std::max<size_t>(indices_.size(), axis + 1));
  inner.indices_[axis] = index;
  return inner;
}

Evaluator Evaluator::at(llvm::ArrayRef<Val> indices) const {
  Evaluator inner = *this;
  inner.indices_.resize(std::max(indices_.size(), indices.size()));
  llvm::copy(indices, inner.indices_.begin());
  return inner;
}

Evaluator Evaluator::along(int64_t axis, Val start, Mask mask) const {
  Evaluator inner = at(axis, start);
  inner.laneAxis_ = axis;
  inner.mask_ = mask;
  return inner;
}

Val Evaluator::operator[](mlir::Value value) {
  if (const Val known = known_.lookup(value)) {
    // A value that was emitted at another width, outside the vector loop, is equal in all lanes.
    return known.type() == k_->vectorOf(known.element()) ? known : k_->splat(k_->firstLane(known));
  }
  Val vector;
  if (mlir::Operation* op = value.getDefiningOp())
    vector = vectorize(
        *k_, op, llvm::map_to_vector(op->getOperands(), [&](mlir::Value x) { return (*this)[x]; }));
  else
    vector = emitLeaf(mlir::cast<mlir::BlockArgument>(value));
  return known_[value] = vector;
}

Val Evaluator::real(mlir::Value value) { return widen((*this)[value], value.getType()); }

Val Evaluator::emitLeaf(mlir::BlockArgument value) {
  const Leaf& leaf = k_->kernel.leafOf(value);
  if (leaf.kind == Leaf::Kind::position)
    return k_->ramp(offsetOf(leaf.at), laneStride(leaf.at), value.getType());
  assert(leaf.kind == Leaf::Kind::load && "a given leaf is used before it is given");
  return k_->load(addressOf(leaf.argument, value.getType(), leaf.at), laneStride(leaf.at), mask_);
}

Val Evaluator::offsetOf(const ir::Layout& at) const {
  Val offset = k_->index(at.offset);
  for (auto [index, stride] : llvm::zip(indices_, at.strides))
    if (index && stride != 0)
      offset = offset + index * stride;
  return offset;
}

int64_t Evaluator::laneStride(const ir::Layout& at) const {
  return laneAxis_ && *laneAxis_ < std::ssize(at.strides) ? at.strides[*laneAxis_] : 0;
}

Pointer Evaluator::addressOf(unsigned argument, mlir::Type element, const ir::Layout& at) const {
  return k_->argument(argument, element) + offsetOf(at);
}

void Evaluator::prefetch(mlir::Value value, Num bytes) const {
  for (mlir::BlockArgument argument : k_->kernel.leavesBehind(value))
    if (const Leaf& leaf = k_->kernel.leafOf(argument); leaf.kind == Leaf::Kind::load) {
      const Pointer start = addressOf(leaf.argument, argument.getType(), leaf.at);
      k_->prefetch(Pointer{start.address, k_->getI8Type()} + bytes, /*intoL1=*/true);
    }
}

void Evaluator::hoist(mlir::Value value) {
  k_->kernel.forInvariants(
      value, [&](mlir::Value part) { return known_.contains(part); },
      [&](size_t axis) { return axis < indices_.size() && indices_[axis]; },
      [&](mlir::Value part) { (*this)[part]; });
}

void Evaluator::hoistStores() {
  for (const Store& store : k_->kernel.stores)
    hoist(store.value);
}

void Evaluator::store(llvm::ArrayRef<Store> stores) {
  const auto values =
      llvm::map_to_vector(stores, [&](const Store& store) { return (*this)[store.value]; });
  for (auto [store, value] : llvm::zip(stores, values))
    write(store, value);
}

void Evaluator::storeReal(const Store& store, Val value) {
  write(store, narrowTo(*k_, value, store.element));
}

void Evaluator::write(const Store& store, Val value) {
  // Along an axis of size 1 the stride is 0, but the mask still says whether there is an element.
  const int64_t stride = mask_ ? std::max<int64_t>(laneStride(store.at), 1) : laneStride(store.at);
  k_->store(addressOf(store.argument, store.element, store.at), value, stride, mask_);
}

} // namespace ingot::codegen::cpu
