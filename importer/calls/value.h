// A PyTorch tensor's value. Permuting and expanding it only change how it is read, so the ops that
// follow work on the tensor that is stored: channels stay last from one convolution to the next,
// and a mask stays as small as it was made.
#pragma once

#include <ingot/tensor.h>

#include <functional>
#include <optional>
#include <vector>

namespace ingot::importer {

class Call;

/// A tensor's axes, from the outermost that is stored to the innermost.
using Order = std::vector<int>;

Order naturalOrder(size_t rank);

class Value {
public:
  /// No value: a `None`.
  Value() = default;
  Value(const Tensor& tensor);
  /// Axis i of `stored` is axis `order[i]` of the value.
  Value(const Tensor& stored, Order order);
  /// A value without elements, which has no tensor.
  static Value empty(Shape shape);

  bool defined() const { return stored_.defined() || isEmpty(); }
  bool isEmpty() const { return elementCount(shape_) == 0; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  /// Here and below, a negative axis counts from the end.
  int64_t size(int axis) const { return shape_.at(axis < 0 ? axis + rank() : axis); }
  DType dtype() const { return stored().dtype(); }
  const Order& order() const { return order_; }
  /// Where an axis is in `order()`.
  int positionOf(int axis) const;
  /// Whether all positions of an axis read one stored element.
  bool repeats(int axis) const { return stored().size(positionOf(axis)) == 1; }

  /// In `order()`, with size 1 where the value was expanded.
  const Tensor& stored() const;
  /// The same in another order.
  Tensor compact(const Order& order) const;
  /// With all its elements.
  Tensor whole(const Order& order) const;
  Tensor whole() const { return whole(naturalOrder(shape_.size())); }
  /// Nothing unless all elements are one constant.
  std::optional<double> splat() const;

  Value permuted(const Order& axes) const;
  Value transposed(int first = -2, int second = -1) const;
  Value moved(int from, int to) const;
  /// New axes go in front.
  Value expanded(const Shape& shape) const;
  Value reshaped(const Shape& shape) const;
  Value sliced(int axis, int64_t start, int64_t stop, int64_t step = 1) const;
  Value as(DType dtype) const;
  /// `change` gets the whole tensor in `order()` and the position of `axis`, and keeps the rank.
  Value along(int axis, const std::function<Tensor(const Tensor&, int)>& change) const;

  /// Whether both are one result of one call.
  bool is(const Value& other) const {
    return origin && origin == other.origin && result == other.result;
  }

  /// The call that gave this value as its `result`-th. Whatever changes a value drops these.
  const Call* origin = nullptr;
  size_t result = 0;

private:
  Value(Tensor stored, Order order, Shape shape);

  Tensor stored_;
  Order order_;
  Shape shape_;
};

/// Runs of axes of two shapes that hold the same elements, without the axes of size 1.
struct AxisGroup {
  std::vector<int> from;
  std::vector<int> to;
};

/// For shapes of one count of elements, which is not 0.
std::vector<AxisGroup> groupsOf(const Shape& from, const Shape& to);

/// The order of the one that stores the most elements, among values of one rank.
Order chiefOrder(const std::vector<Value>& values);

/// An elementwise function of values that broadcast, computed on what they store.
Value mapElements(std::vector<Value> operands,
                  const std::function<Tensor(const std::vector<Tensor>&)>& function);

/// The same for a function that takes its tensors one by one.
template <class Function, class... Values>
Value pointwise(const Function& function, const Values&... operands) {
  return mapElements({operands...}, [&](const std::vector<Tensor>& tensors) {
    return [&]<size_t... Index>(std::index_sequence<Index...>) -> Tensor {
      return function(tensors[Index]...);
    }(std::index_sequence_for<Values...>());
  });
}

} // namespace ingot::importer
