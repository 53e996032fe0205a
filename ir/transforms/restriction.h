// Computes a tensor at only some positions of its time axis, from those positions of its operands.
//
// The time axis is followed back through each op's dimension rule. It may be merged with other
// axes, so it is known by its *stride*: an element's time is (row-major position / stride) %
// length.
//
//   %y = ingot.tanh %x : [1, 1024, 768]   =>   %y = ingot.tanh (ingot.gather %x, %positions)
#pragma once

#include "ir/builder.h"

#include <llvm/ADT/DenseMap.h>

#include <functional>

namespace ingot::ir {

class Restriction {
public:
  /// `positions` is i32 [count], each in [0, length). New ops go just before `end`.
  Restriction(Operation* end, int64_t length, Value positions)
      : end_(end), length_(length), positions_(positions) {}

  /// `value` with `count` in place of `length`; null if `obstacle` stands in the way.
  Value of(Value value, int64_t stride);
  /// Says what a value is at the positions.
  void bind(Value value, int64_t stride, Value restricted) { known_[{value, stride}] = restricted; }

  /// Whether a value may be computed whole. Where the time axis cannot be followed, the positions
  /// are gathered from such a value.
  std::function<bool(Value)> isAvailable = [](Value) { return true; };
  /// Whether to gather from this operand, instead of following it.
  std::function<bool(mlir::OpOperand&)> stopsAt = [](mlir::OpOperand&) { return false; };
  /// Builds a causal attention from its operands, whose keys and values are restricted too. The
  /// axis of keys in its mask and its bias stays whole. Without this, it is not followed.
  std::function<Value(Builder&, AttentionOp, ArrayRef<Value> operands)> attend;

  /// The op that needs other positions of a value that is not available.
  Operation* obstacle = nullptr;

private:
  /// The stride of time in each operand, or 0 for one that is needed whole.
  using Strides = SmallVector<int64_t, 4>;

  /// The axis that holds the time, if one does.
  std::optional<int64_t> axisOf(Value value, int64_t stride) const;
  Dims restrictedShape(Value value, int64_t axis) const;
  std::optional<Strides> follow(Value value, int64_t stride) const;
  std::optional<Strides> followAttention(AttentionOp op, Value value, int64_t stride) const;
  Builder builderFor(Value value) const;
  Value rebuild(Value value, int64_t stride, const Strides& strides);
  Value gather(Value value, int64_t stride) const;

  Operation* end_;
  int64_t length_;
  Value positions_;
  llvm::DenseMap<std::pair<Value, int64_t>, Value> known_;
};

} // namespace ingot::ir
