#include "codegen/cpu/lookahead.h"

namespace ingot::codegen::cpu {
namespace {

/// The prefetch distance in elements: enough to cover memory's latency at one core's bandwidth.
constexpr int64_t kDistance = 1024;
/// A smaller tensor is not worth the instructions.
constexpr int64_t kLeastBytes = 32 << 10;

} // namespace

Lookahead::Lookahead(KernelBuilder& k, std::optional<int64_t> rowAxis, int64_t length)
    : k_(k), axis_(rowAxis.value_or(std::ssize(k.kernel.space) - 1)),
      steps_(rowAxis ? llvm::divideCeilSigned(kDistance, length) : kDistance) {
  for (const Reduction& reduction : k.kernel.reductions)
    addLoads(reduction.input);
  for (const Store& store : k.kernel.stores) {
    addLoads(store.value);
    add({store.argument, store.element, store.at});
  }
}

void Lookahead::add(const Stream& stream) {
  const ir::Layout& at = stream.at;
  if (at.strides.back() == 1 && at.strides[axis_] != 0 &&
      at.last() * ir::bytesOf(stream.element) >= kLeastBytes &&
      !llvm::is_contained(streams_, stream))
    streams_.push_back(stream);
}

void Lookahead::addLoads(mlir::Value value) {
  for (mlir::BlockArgument argument : k_.kernel.leavesBehind(value))
    if (const Leaf& leaf = k_.kernel.leafOf(argument); leaf.kind == Leaf::Kind::load)
      add({leaf.argument, argument.getType(), leaf.at});
}

void Lookahead::issue(const Evaluator& point) const {
  for (const auto& [argument, element, at] : streams_) {
    const Pointer ahead = point.addressOf(argument, element, at) + steps_ * at.strides[axis_];
    for (int64_t lane = 0; lane < k_.lanes; lane += kCacheLine / ir::bytesOf(element))
      k_.prefetch(ahead + lane);
  }
}

} // namespace ingot::codegen::cpu
