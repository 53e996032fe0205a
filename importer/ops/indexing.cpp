// Picking and placing elements by tensors of indices.
#include "importer/ops/integers.h"
#include "importer/ops/table.h"
#include "importer/recognize/recognize.h"

#include <ingot/functional/indexing.h>
#include <ingot/functional/reductions.h>
#include <ingot/functional/shapes.h>
#include <ingot/functions.h>
#include <ingot/regions.h>

#include <algorithm>

namespace ingot::importer {

namespace {

/// PyTorch lets a scalar be indexed as one element.
Tensor atLeastVector(const Value& x) { return (x.rank() == 0 ? x.reshaped({1}) : x).whole(); }

Results embedded(const Call& c) {
  c.ignore("sparse");
  if (c.flag("scale_grad_by_freq"))
    fail("embedding cannot be imported with scale_grad_by_freq");
  const Tensor ids = c.tensor("indices");
  const Tensor rows = take(c.tensor("weight"), ids);
  const int64_t padding = c.integer("padding_idx", -1);
  if (padding < 0)
    return rows;
  return withDerivative(rows, {rows}, [&](const Tensor& g) {
    return std::vector{where(unsqueeze(ids == padding, -1), 0, g)};
  });
}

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
      indices.push_back(where(index < 0, index + c.self().size(axis), index));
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
  const Value& x = c.self();
  const Value values = c.value("values").as(x.dtype());
  const int64_t rest = x.rank() - mask.rank() - static_cast<int64_t>(firstAxis);
  if (rest < 0 || (values.rank() > rest && (firstAxis > 0 || values.size(0) != 1) &&
                   elementCount(values.shape()) > 1))
    fail("a boolean mask can be assigned only one value for all that it selects; use `where`");
  Shape shape = mask.shape();
  shape.insert(shape.end(), rest, 1);
  const bool adds = c.flag("accumulate");
  return pointwise([&](Tensor old, Tensor given,
                       Tensor holds) { return where(holds, adds ? old + given : given, old); },
                   x, values, mask.reshaped(shape));
}

Results put(const Call& c) {
  const std::vector<Value> all = c.values("indices");
  const auto first = std::ranges::find_if(all, &Value::defined);
  if (std::ranges::count_if(all, &Value::defined) == 1 && first->dtype() == boolean)
    return putByMask(c, *first, first - all.begin());
  AdvancedIndex index(c);
  const Tensor x = c.self().whole(index.order());
  Shape inFront = index.shape;
  inFront.insert(inFront.end(), x.shape().begin() + std::ssize(index.indices), x.shape().end());
  const Order order = index.selectionOrder(inFront.size());
  Shape selection(inFront.size());
  for (size_t i = 0; i < order.size(); ++i)
    selection[order[i]] = inFront[i];
  Value values = c.value("values").as(x.dtype());
  while (values.rank() > std::ssize(selection))
    values = values.reshaped({values.shape().begin() + 1, values.shape().end()});
  index.indices.front() = broadcast(index.indices.front(), index.shape);
  const auto reduction = c.flag("accumulate") ? ScatterReduction::sum : ScatterReduction::replace;
  return Value(indexPut(x, index.indices, values.expanded(selection).whole(order), {reduction}),
               index.order());
}

/// The first positions of x, as many as `shape` has, along all axes but one.
Tensor cutTo(Tensor x, const Shape& shape, int except) {
  for (int axis = 0; axis < x.rank(); ++axis)
    if (axis != except && x.size(axis) > shape.at(axis))
      x = slice(x, axis, 0, shape[axis]);
  return x;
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

ScatterReduction reductionOf(const std::string& name) {
  using enum ScatterReduction;
  static const std::map<std::string, ScatterReduction> reductions = {
      {"", replace},      {"sum", sum},   {"add", sum},  {"prod", prod},
      {"multiply", prod}, {"mean", mean}, {"amax", max}, {"amin", min}};
  if (!reductions.contains(name))
    fail("there is no reduction '{}'", name);
  return reductions.at(name);
}

/// Booleans are scattered as integers.
Value numbersOf(const Call& c, std::string_view name) {
  return c.operand(name, c.dtype()).as(c.dtype() == f32 ? f32 : i32);
}

Results scattered(const Call& c, const std::string& reduction) {
  const ScatterOptions options{reductionOf(reduction), c.flag("include_self", true)};
  const int axis = c.axis();
  const Value updates = numbersOf(c, c.has("src") ? "src" : "value");
  if (c.value("index").isEmpty())
    return c.self();
  const Tensor indices = atLeastVector(c.value("index"));
  const Tensor x = atLeastVector(numbersOf(c, "self"));
  Tensor y = scatter(cutTo(x, indices.shape(), axis), axis, indices,
                     updates.rank() == 0 ? broadcast(updates.whole(), indices.shape())
                                         : cutTo(updates.whole(), indices.shape(), -1),
                     options);
  // What the indices do not reach stays.
  for (int other = 0; other < x.rank(); ++other)
    if (Shape shape = y.shape(); shape[other] < x.size(other)) {
      shape[other] = x.size(other);
      y = sliceScatter(cutTo(x, shape, -1), y, other, 0);
    }
  return reshape(y, c.shape());
}

Results scatteredAlong(const Call& c, const std::string& reduction) {
  const ScatterOptions options{reductionOf(reduction), c.flag("include_self", true)};
  const Tensor x = atLeastVector(numbersOf(c, "self"));
  Tensor indices = reshape(c.tensor("index"), {-1});
  Tensor updates = numbersOf(c, c.has("source") ? "source" : "value").whole();
  if (c.has("value"))
    indices = where(indices < 0, indices + x.size(c.axis()), indices);
  if (c.number("alpha", 1) != 1)
    updates = updates * c.number("alpha");
  return reshape(indexScatter(x, c.axis(), indices, updates, options), c.shape());
}

Results selectedAlong(const Call& c) {
  const Tensor indices = reshape(c.tensor("index"), {-1});
  if (c.axis() == 0 && c.self().rank() > 0 && c.dtype() == f32)
    return take(c.tensor("self"), indices);
  return c.self().along(c.axis(),
                        [&](Tensor x, int axis) { return indexSelect(x, axis, indices); });
}

Results oneHotRows(const Call& c) {
  const int64_t classes = c.integer("num_classes");
  const Tensor ids = c.tensor("self");
  return requiring(Value(unsqueeze(ids, -1) == c.scope.iota(classes)).as(i32),
                   (ids >= 0) & (ids < classes),
                   fmt::format("one_hot has a class outside [0, {})", classes));
}

constexpr Op kOps[] = {
    {"embedding", embedded},
    {"index _unsafe_index", indexed},
    {"index_put _unsafe_index_put", put},
    {"index_select", selectedAlong},
    {"gather", gathered},
    {"scatter scatter_reduce", [](const Call& c) { return scattered(c, c.text("reduce")); }},
    {"scatter_add", [](const Call& c) { return scattered(c, "sum"); }},
    {"index_copy index_fill index_reduce",
     [](const Call& c) { return scatteredAlong(c, c.text("reduce")); }},
    {"index_add", [](const Call& c) { return scatteredAlong(c, "sum"); }},
    {"masked_scatter",
     [](const Call& c) -> Results {
       return maskedScatter(c.self().expanded(c.shape()).whole(), c.tensor("mask"),
                            c.tensor("source"));
     }},
    {"one_hot", oneHotRows},
};

} // namespace

std::span<const Op> indexingOps() { return kOps; }

} // namespace ingot::importer
