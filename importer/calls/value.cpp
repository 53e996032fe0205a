#include "importer/calls/value.h"

#include "importer/calls/failure.h"

#include <ingot/checks.h>
#include <ingot/functional/shapes.h>
#include <ingot/ops.h>

#include <algorithm>
#include <numeric>

namespace ingot::importer {

namespace {

Shape inOrder(const Shape& shape, const Order& order) {
  Shape sizes;
  for (const int axis : order)
    sizes.push_back(shape.at(axis));
  return sizes;
}

Tensor reshapedIfNeeded(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : reshape(x, shape);
}

} // namespace

Order naturalOrder(size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Value::Value(const Tensor& tensor) {
  if (tensor.defined())
    *this = Value(tensor, naturalOrder(tensor.rank()), tensor.shape());
}

Value::Value(const Tensor& stored, Order order)
    : stored_(stored), order_(std::move(order)), shape_(order_.size()) {
  for (int position = 0; position < rank(); ++position)
    shape_.at(order_[position]) = stored.size(position);
}

Value::Value(Tensor stored, Order order, Shape shape)
    : stored_(std::move(stored)), order_(std::move(order)), shape_(std::move(shape)) {}

Value Value::empty(Shape shape) {
  Order order = naturalOrder(shape.size());
  return {Tensor(), std::move(order), std::move(shape)};
}

const Tensor& Value::stored() const {
  if (!stored_.defined())
    fail(isEmpty() ? "a tensor without elements cannot be imported here" : "a tensor is missing");
  return stored_;
}

int Value::positionOf(int axis) const {
  const auto found = std::ranges::find(order_, axis < 0 ? axis + rank() : axis);
  if (found == order_.end())
    fail("{} has no axis {}", toString(shape_), axis);
  return static_cast<int>(found - order_.begin());
}

Tensor Value::compact(const Order& order) const {
  if (order == order_)
    return stored();
  if (!std::ranges::is_permutation(order, order_))
    fail("{} has not {} axes", toString(shape_), order.size());
  Order positions;
  for (const int axis : order)
    positions.push_back(positionOf(axis));
  Order moving = positions;
  std::erase_if(moving, [&](int position) { return stored().size(position) == 1; });
  return std::ranges::is_sorted(moving)
             ? reshapedIfNeeded(stored(), inOrder(stored().shape(), positions))
             : permute(stored(), positions);
}

Tensor Value::whole(const Order& order) const {
  const Tensor small = compact(order);
  const Shape sizes = inOrder(shape_, order);
  return small.shape() == sizes ? small : broadcast(small, sizes);
}

std::optional<double> Value::splat() const {
  const auto elements = stored_.defined() ? constantValue(stored_, 1) : std::nullopt;
  return elements ? std::optional(elements->front()) : std::nullopt;
}

Value Value::permuted(const Order& axes) const {
  if (!std::ranges::is_permutation(axes, order_))
    fail("cannot put the axes of {} in that order", toString(shape_));
  if (std::ranges::is_sorted(axes))
    return *this;
  Order order(order_.size());
  for (int axis = 0; axis < rank(); ++axis)
    order[positionOf(axes[axis])] = axis;
  return {stored_, order, inOrder(shape_, axes)};
}

Value Value::transposed(int first, int second) const {
  Order axes = naturalOrder(shape_.size());
  std::swap(axes[order_[positionOf(first)]], axes[order_[positionOf(second)]]);
  return permuted(axes);
}

Value Value::moved(int from, int to) const {
  from = order_[positionOf(from)];
  Order axes = naturalOrder(shape_.size());
  axes.erase(axes.begin() + from);
  axes.insert(axes.begin() + order_[positionOf(to)], from);
  return permuted(axes);
}

Value Value::expanded(const Shape& shape) const {
  if (shape == shape_)
    return *this;
  const int added = static_cast<int>(shape.size()) - rank();
  const auto fits = [](int64_t from, int64_t to) { return from == 1 || from == to; };
  if (added < 0 || !std::equal(shape_.begin(), shape_.end(), shape.begin() + added, fits))
    fail("cannot expand {} to {}", toString(shape_), toString(shape));
  Order order = naturalOrder(added);
  for (const int axis : order_)
    order.push_back(axis + added);
  Shape sizes = stored().shape();
  sizes.insert(sizes.begin(), added, 1);
  return {reshapedIfNeeded(stored(), sizes), order, shape};
}

Value Value::reshaped(const Shape& shape) const {
  if (shape == shape_)
    return *this;
  if (elementCount(shape) != elementCount(shape_) || isEmpty())
    fail("cannot reshape {} to {}", toString(shape_), toString(shape));

  // A block is a group that is stored, with the axes after it that are not.
  struct Block {
    Order from;
    Order to;
    /// Of its stored axes, among those that are stored.
    std::vector<int> ranks;
  };
  std::vector<Block> blocks(1);
  Shape fromSizes(shape_.size(), 1);
  Shape toSizes(shape.size(), 1);
  int nextFrom = 0;
  int nextTo = 0;
  const auto extendTo = [&](int from, int to) {
    for (; nextFrom < from; ++nextFrom)
      blocks.back().from.push_back(nextFrom);
    for (; nextTo < to; ++nextTo)
      blocks.back().to.push_back(nextTo);
  };
  Order storedAxes = order_;
  std::erase_if(storedAxes, [&](int axis) { return repeats(axis); });
  for (const AxisGroup& group : groupsOf(shape_, shape)) {
    if (std::ranges::all_of(group.from, [&](int axis) { return repeats(axis); }))
      continue;
    extendTo(group.from.front(), group.to.front());
    blocks.emplace_back();
    for (const int axis : group.from) {
      fromSizes[axis] = shape_[axis];
      if (!repeats(axis))
        blocks.back().ranks.push_back(std::ranges::find(storedAxes, axis) - storedAxes.begin());
    }
    for (const int axis : group.to)
      toSizes[axis] = shape[axis];
  }
  extendTo(rank(), static_cast<int>(shape.size()));

  // Where a group is scattered the elements must move, and then go to PyTorch's own order.
  const auto isScattered = [](const Block& block) {
    return std::ranges::adjacent_find(block.ranks, [](int a, int b) { return b != a + 1; }) !=
           block.ranks.end();
  };
  if (std::ranges::none_of(blocks, isScattered))
    std::ranges::sort(blocks, {}, &Block::ranks);
  Order from;
  Order to;
  for (const Block& block : blocks) {
    from.insert(from.end(), block.from.begin(), block.from.end());
    to.insert(to.end(), block.to.begin(), block.to.end());
  }
  const Tensor source = Value(stored(), order_, fromSizes).whole(from);
  return {reshapedIfNeeded(source, inOrder(toSizes, to)), to, shape};
}

Value Value::sliced(int axis, int64_t start, int64_t stop, int64_t step) const {
  const int position = positionOf(axis);
  Shape shape = shape_;
  if (start < 0 || stop <= start || stop > size(axis) || step < 1)
    fail("cannot take [{}, {}) of axis {} of {}", start, stop, axis, toString(shape_));
  shape[order_[position]] = ((stop - start - 1) / step) + 1;
  if (shape == shape_)
    return *this;
  return {repeats(axis) ? stored() : slice(stored(), position, start, stop, step), order_, shape};
}

Value Value::as(DType dtype) const {
  return dtype == this->dtype() ? *this : Value(cast(stored(), dtype), order_, shape_);
}

Value Value::along(int axis, const std::function<Tensor(const Tensor&, int)>& change) const {
  // PyTorch lets a scalar have the axes 0 and -1.
  if (rank() == 0)
    return reshaped({1}).along(0, change).reshaped({});
  return {change(whole(order_), positionOf(axis)), order_};
}

std::vector<AxisGroup> groupsOf(const Shape& from, const Shape& to) {
  std::vector<AxisGroup> groups;
  int64_t fromCount = 1;
  int64_t toCount = 1;
  for (int i = 0, j = 0; i < std::ssize(from) || fromCount != toCount;) {
    const bool takesFrom = fromCount <= toCount;
    const int64_t size = takesFrom ? from.at(i) : to.at(j);
    if (size > 1) {
      if (fromCount == toCount)
        groups.emplace_back();
      (takesFrom ? groups.back().from : groups.back().to).push_back(takesFrom ? i : j);
    }
    (takesFrom ? fromCount : toCount) *= size;
    ++(takesFrom ? i : j);
  }
  return groups;
}

Order chiefOrder(const std::vector<Value>& values) {
  const auto storedCount = [](const Value& x) { return elementCount(x.stored().shape()); };
  return std::ranges::max_element(values, {}, storedCount)->order();
}

Value mapElements(std::vector<Value> operands,
                  const std::function<Tensor(const std::vector<Tensor>&)>& function) {
  Shape shape;
  for (const Value& operand : operands) {
    shape.insert(shape.begin(), std::max<int>(operand.rank() - std::ssize(shape), 0), 1);
    for (int back = 1; back <= operand.rank(); ++back)
      shape.end()[-back] = std::max(shape.end()[-back], operand.size(-back));
  }
  for (Value& operand : operands)
    operand = operand.expanded(shape);
  const Order order = chiefOrder(operands);
  std::vector<Tensor> tensors;
  tensors.reserve(operands.size());
  for (const Value& operand : operands)
    tensors.push_back(operand.compact(order));
  return Value(function(tensors), order).expanded(shape);
}

} // namespace ingot::importer
