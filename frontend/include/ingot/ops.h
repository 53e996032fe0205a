// The primitives of the tensor language. Everything else, in functions.h and nn.h, is composed
// from these and fused by the compiler, so a user's composition runs as fast as ours.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <initializer_list>
#include <optional>
#include <vector>

namespace ingot {

// Elementwise. Shapes broadcast as in NumPy; types never convert silently.

Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
/// For f32 only.
Tensor operator/(const Operand& a, const Operand& b);
Tensor operator-(const Operand& x);
/// a * b + c for f32, rounded once. Written with the operators, it always rounds twice.
Tensor fma(const Operand& a, const Operand& b, const Operand& c);
/// A NaN on either side gives NaN. A tie splits the gradient evenly.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);

Tensor operator==(const Operand& a, const Operand& b);
Tensor operator!=(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);
/// Of booleans, or bit by bit of i32.
Tensor operator&(const Operand& a, const Operand& b);
Tensor operator|(const Operand& a, const Operand& b);
Tensor operator!(const Operand& x);
/// Two numbers give an f32 result.
Tensor where(const Operand& condition, const Operand& ifTrue, const Operand& ifFalse);

Tensor abs(const Tensor& x, Here here = Here::current());
Tensor floor(const Tensor& x, Here here = Here::current());
Tensor sqrt(const Tensor& x, Here here = Here::current());
Tensor exp(const Tensor& x, Here here = Here::current());
Tensor log(const Tensor& x, Here here = Here::current());
Tensor tanh(const Tensor& x, Here here = Here::current());
Tensor erf(const Tensor& x, Here here = Here::current());
Tensor sin(const Tensor& x, Here here = Here::current());
Tensor cos(const Tensor& x, Here here = Here::current());
Tensor atan(const Tensor& x, Here here = Here::current());
/// Between f32, i32 and boolean. To i32 it truncates and saturates, and NaN gives 0.
Tensor cast(const Tensor& x, DType dtype, Here here = Here::current());

// Shapes. These become index arithmetic inside other kernels wherever they can.

/// One size may be -1: whatever is left.
Tensor reshape(const Tensor& x, const Shape& shape, Here here = Here::current());
/// Axis i of the result is axis `order[i]` of x.
Tensor permute(const Tensor& x, const std::vector<int>& order, Here here = Here::current());
/// Swaps two axes.
Tensor transpose(const Tensor& x, int first = -2, int second = -1, Here here = Here::current());
Tensor broadcast(const Tensor& x, const Shape& shape, Here here = Here::current());
/// Positions [start, stop) of one axis.
Tensor slice(const Tensor& x, int axis, int64_t start, int64_t stop, Here here = Here::current());
/// `size` positions of one axis, from a `start` that is known at run time: i32, broadcast to the
/// axes before `axis`. A position out of range is an error at run time.
Tensor sliceAt(const Tensor& x, int axis, const Tensor& start, int64_t size,
               Here here = Here::current());
/// x with `values` in place of the positions of one axis from `start` on, which is as in `sliceAt`.
/// What falls outside x is left out. Assigned to the state x, it writes only those positions.
Tensor updateSlice(const Tensor& x, int axis, const Tensor& start, const Tensor& values,
                   Here here = Here::current());
Tensor concat(const std::vector<Tensor>& pieces, int axis, Here here = Here::current());

/// The axes of a reduction: all by default, `-1`, `{0, 2}`, or `keep(-1)` to leave them at size 1.
struct Axes {
  Axes() = default;
  Axes(int axis) : list(std::vector<int>{axis}) {}
  Axes(std::initializer_list<int> axes) : list(axes) {}
  Axes(std::vector<int> axes) : list(std::move(axes)) {}

  std::optional<std::vector<int>> list;
  bool kept = false;
};

inline Axes keep(Axes axes) {
  axes.kept = true;
  return axes;
}

Tensor sum(const Tensor& x, const Axes& axes = {}, Here here = Here::current());
Tensor max(const Tensor& x, const Axes& axes = {}, Here here = Here::current());
Tensor min(const Tensor& x, const Axes& axes = {}, Here here = Here::current());

/// [..., M, K] x [..., K, N] -> [..., M, N]; the leading axes broadcast. With a [K, N] on the
/// right, the left may be a plain [K], and a `bias` [N] is added before the result is rounded.
Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias = {},
              Here here = Here::current());

/// Rows of `table` [N, rest...] by i32 `indices` [...] -> [..., rest...]. An index outside [0, N)
/// is an error at run time that names its position.
Tensor take(const Tensor& table, const Tensor& indices, Here here = Here::current());
/// f32 `table` [N, rest...] with `updates` [..., rest...] added, in order, to the rows that
/// `indices` [...] name. Bad indices are errors as in `take`.
Tensor scatterAdd(const Tensor& table, const Tensor& indices, const Tensor& updates,
                  Here here = Here::current());

/// Uniform in [0, 1), decided by the seed, the step, the micro-batch and the scope's path. A path
/// can be used by one random op only.
Tensor uniform(const Scope& scope, const Shape& shape, Here here = Here::current());

struct AttentionOptions {
  /// Multiplies the scores. Default: 1 / sqrt(head size).
  std::optional<double> scale = {};
  /// A query sees no later key. Needs as many queries as keys, or a `past`.
  bool causal = false;
  /// Boolean, broadcast to [batch, heads, queries, keys]: true where a query sees a key.
  Tensor mask = {};
  /// Broadcast likewise and added to the scaled scores. It has a gradient.
  Tensor bias = {};
  /// i32 [batch, time], for packed sequences: a query sees only keys of its own document.
  Tensor documents = {};
  /// Drops attention weights in training, keyed by the scope's path.
  double dropout = 0;
  /// i32 [batch], for `causal` attention to a cache of keys and values: query i sees the keys up to
  /// past + i, and later tiles of keys are skipped. There is then no gradient.
  Tensor past = {};
  /// Above 0, a sliding window: a query sees only keys that are fewer than this many positions from
  /// its own, and the other tiles are skipped. Needs as many queries as keys, or a `past`.
  int64_t window = 0;
  /// Above 0, each scaled score s becomes softcap tanh(s / softcap), before the bias is added.
  double softcap = 0;
};

/// softmax(q k^T) v, without ever storing the scores. q is [batch, queries, heads, size], k is
/// [batch, keys, kvHeads, size], v is [batch, keys, kvHeads, valueSize], and kvHeads divides
/// heads. Returns [batch, queries, heads, valueSize]; a query that sees no key gives zeros.
Tensor attention(const Scope& scope, const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options = {}, Here here = Here::current());

/// The label that cross-entropy ignores unless told another.
inline constexpr int32_t kIgnoredLabel = -100;

/// -log softmax(logits)[label] for `logits` [..., classes] and i32 `labels` [...]; zero where the
/// label is `ignored`. Logits that come straight from a linear layer are never stored whole.
Tensor crossEntropyPerLabel(const Tensor& logits, const Tensor& labels,
                            int32_t ignored = kIgnoredLabel, Here here = Here::current());

/// A loss that is a mean over targets, from its f32 scalar `total` and `count` in one micro-batch.
/// A step's loss is then all totals over all counts, however unevenly the targets fall, and zero
/// when there are none. The count has no gradient.
Tensor meanOverStep(const Tensor& total, const Tensor& count, Here here = Here::current());

} // namespace ingot
