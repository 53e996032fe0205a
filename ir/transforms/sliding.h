// Sliding windows out of views and elementwise ops: what convolution, pooling and upsampling are
// made of. Every x is [batch, length..., channels].
//
// What spreads a tensor out by a stride works in phases. Position q stride + r is phase r of step
// q, so an axis becomes the pair (steps, phases), and each phase is a window that slides by one.
#pragma once

#include "ir/convolution.h"

namespace ingot::ir {

/// The windows along one axis: tap k of window o lies at o stride + k dilation - padding.
struct Slide {
  static Slide of(WindowsOp op);
  /// The position after the last tap of the last window.
  int64_t end() const { return (count - 1) * stride + (size - 1) * dilation + 1 - padding; }

  bool operator==(const Slide&) const = default;

  int64_t count = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  /// Negative if the first window starts inside the axis.
  int64_t padding = 0;
};

/// Lengthens one axis. An amount below 1 adds nothing.
Term pad(Builder& b, Value x, int64_t axis, int64_t before, int64_t after, double fill = 0);

/// Reshapes to `split`, transposes by `order` and reshapes to `shape`, in as few views as it can.
Term regroup(Builder& b, Value x, ArrayRef<int64_t> split, ArrayRef<int64_t> order,
             ArrayRef<int64_t> shape);

/// [batch, count..., size..., channels], with `fill` wherever a tap lies outside x.
Term windowsOf(Builder& b, Value x, ArrayRef<Slide> slides, double fill = 0);

/// [batch, step..., rest...] -> [batch, (step, 1)..., rest...]
Term withPhases(Builder& b, Value x, int64_t axes);
/// [batch, (step, phase)..., channels] -> [batch, length..., channels], without what is past those.
Term joinPhases(Builder& b, Value x, ArrayRef<int64_t> lengths);

/// Combines `term` of the operands over the taps, which are the `axes` axes before the last, and
/// drops those axes. The operands have one rank, and `term` gets them broadcast to one shape. A
/// small window becomes one elementwise expression.
Term reduceTaps(Builder& b, Reducer reducer, ArrayRef<Value> operands, int64_t axes,
                llvm::function_ref<Term(ArrayRef<Term>)> term);

/// For `reduceTaps`: the product of all operands.
Term productOf(ArrayRef<Term> factors);

} // namespace ingot::ir
