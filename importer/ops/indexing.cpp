// Picking elements by tensors of indices, and assigning to what NumPy's indices pick.
#include "importer/ops/indices.h"
#include "importer/ops/integers.h"
#include "importer/ops/table.h"
#include "importer/recognize/recognize.h"

#include <ingot/functional/indexing.h>
#include <ingot/functional/reductions.h>
#include <ingot/functional/shapes.h>
#include <ingot/functions.h>

#include <algorithm>

namespace ingot::importer {

namespace {

/// x[i, :, j]: NumPy's rules, with the indexed axes in front.
class AdvancedIndex {
public:
  explicit AdvancedIndex(const Call& c) {
    const std::vector<Value> all = c.values("indices");
    Order others;
    for (int axis = 0; axis < c.self().rank(); ++axis) {
      const bool isIndexed = axis < std::ssize(all) && all[axis].defined();
      (isIndexed ? order_ : others).push_back(axis);
      if (!isIndexed)
        continue;
      if (all[axis].dtype() == boolean)
        fail("the size of what a boolean mask selects depends on the data; use `where`");
      const Tensor index = all[axis].compact(naturalOrder(all[axis].rank()));
      indices.push_back(fromStart(index, c.self().size(axis)));
      indexed_.push_back(all[axis]);
    }
    if (order_.empty())
      fail("{} needs an index", c.name());
    const bool areAdjacent = order_.back() - order_.front() + 1 == std::ssize(order_);
    before_ = areAdjacent ? order_.front() : 0;
    order_.insert(order_.end(), others.begin(), others.end());
    shape = mapElements(indexed_, [](const auto& each) { return each.front(); }).shape();
  }

  const Order& order() const { return order_; }

  /// The axes of PyTorch's selection, of this rank, with those of the indices in front.
  Order selectionOrder(size_t rank) const {
    Order axes = naturalOrder(rank);
    if (before_ + shape.size() > rank)
      fail("the indices do not fit the result");
    std::rotate(axes.begin(), axes.begin() + before_, axes.begin() + before_ + std::ssize(shape));
    return axes;
  }

  /// Without the axes along which they repeat.
  std::vector<Tensor> indices;
  /// To which they broadcast.
  Shape shape;

private:
  std::vector<Value> indexed_;
  Order order_;
  int before_ = 0;
};

Results indexed(const Call& c) {
  const AdvancedIndex index(c);
  const Tensor x = c.self().whole(index.order());
  const bool takesRows = index.indices.size() == 1 && x.dtype() == f32;
  const Tensor picked = takesRows ? take(x, index.indices.front()) : indexGet(x, index.indices);
  return Value(picked, index.selectionOrder(picked.rank())).expanded(c.shape());
}

/// x[mask] = value, which has a static shape if the value is the same for all that is selected.
Value putByMask(const Call& c, const Value& mask, size_t firstAxis) {
  const Value x = updatesOf(c, "self");
  const Value values = updatesOf(c, "values");
  const int64_t rest = x.rank() - mask.rank() - static_cast<int64_t>(firstAxis);
  if (rest < 0 || (values.rank() > rest && (firstAxis > 0 || values.size(0) != 1) &&
                   elementCount(values.shape()) > 1))
    fail("a boolean mask can be assigned only one value for all that it selects; use `where`");
  Shape shape = mask.shape();
  shape.insert(shape.end(), rest, 1);
  const Value holds = mask.reshaped(shape);
  if (!c.flag("accumulate"))
    return pointwise([](Tensor old, Tensor given, Tensor is) { return where(is, given, old); }, x,
                     values, holds);
  return computedExactly(c, [&](DType dtype) {
    return pointwise(
        [](Tensor old, Tensor given, Tensor is) { return where(is, old + given, old); },
        x.as(dtype), values.as(dtype), holds);
  });
}

Results put(const Call& c) {
  const std::vector<Value> all = c.values("indices");
  const auto first = std::ranges::find_if(all, &Value::defined);
  if (std::ranges::count_if(all, &Value::defined) == 1 && first->dtype() == boolean)
    return putByMask(c, *first, first - all.begin());
  AdvancedIndex index(c);
  const Tensor x = updatesOf(c, "self").whole(index.order());
  Shape inFront = index.shape;
  inFront.insert(inFront.end(), x.shape().begin() + std::ssize(index.indices), x.shape().end());
  const Order order = index.selectionOrder(inFront.size());
  Shape selection(inFront.size());
  for (size_t i = 0; i < order.size(); ++i)
    selection[order[i]] = inFront[i];
  Value values = updatesOf(c, "values");
  while (values.rank() > std::ssize(selection))
    values = values.reshaped({values.shape().begin() + 1, values.shape().end()});
  index.indices.front() = broadcast(index.indices.front(), index.shape);
  const auto reduction = c.flag("accumulate") ? ScatterReduction::sum : ScatterReduction::replace;
  const Tensor y = written(
      c, x, values.expanded(selection).whole(order), reduction,
      [&](Tensor into, Tensor updates) {
        return indexPut(into, index.indices, updates, {reduction});
      },
      [&](Tensor g) { return indexGet(g, index.indices); });
  return Value(y, index.order());
}

Results gathered(const Call& c) {
  c.ignore("sparse_grad");
  if (const std::optional<Value> known = recognizePickedLogSoftmax(c))
    return *known;
  const Value& index = c.value("index");
  const Tensor indices =
      index.rank() == 0 ? atLeastVector(index) : index.compact(naturalOrder(index.rank()));
  const Shape shape = index.rank() == 0 ? Shape{1} : index.shape();
  const Tensor x = cutTo(atLeastVector(c.self()), shape, c.axis());
  return Value(gather(x, c.axis(), indices)).expanded(shape).reshaped(c.shape());
}

Results selectedAlong(const Call& c) {
  const Tensor indices = reshape(c.tensor("index"), {-1});
  if (c.axis() == 0 && c.self().rank() > 0 && c.dtype() == f32)
    return take(c.tensor("self"), indices);
  return c.self().along(c.axis(),
                        [&](Tensor x, int axis) { return indexSelect(x, axis, indices); });
}

Results takenAlong(const Call& c) {
  const bool isFlat = !c.has("dim") || c.self().rank() == 0;
  const int axis = c.has("dim") ? c.axis() : 0;
  const Tensor x = isFlat ? reshape(c.tensor("self"), {-1}) : c.tensor("self");
  const Tensor indices = c.tensor(c.has("index") ? "index" : "indices");
  return reshape(
      gather(x, axis, fromStart(isFlat ? reshape(indices, {-1}) : indices, x.size(axis))),
      c.shape());
}

constexpr Op kOps[] = {
    {"index _unsafe_index", indexed},
    {"index_put _unsafe_index_put", put},
    {"index_select", selectedAlong},
    {"gather", gathered},
    {"masked_scatter",
     [](const Call& c) -> Results {
       return maskedScatter(c.self().expanded(c.shape()).whole(), c.tensor("mask"),
                            c.tensor("source"));
     }},
    {"take take_along_dim", takenAlong},
};

} // namespace

std::span<const Op> indexingOps() { return kOps; }

} // namespace ingot::importer
