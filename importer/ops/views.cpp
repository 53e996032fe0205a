// Views, and conversions that may give their very argument.
#include "importer/calls/memory.h"
#include "importer/calls/ranges.h"
#include "importer/ops/indices.h"
#include "importer/ops/integers.h"
#include "importer/ops/table.h"

#include <ingot/functional/indexing.h>
#include <ingot/functional/shapes.h>

#include <algorithm>

namespace ingot::importer {

namespace {

Results same(const Call& c) { return c.self(); }

Value itself(const Call& /*c*/, size_t /*result*/, const Value& changed) { return changed; }

Results converted(const Call& c) {
  c.ignore("other");
  return convertedExactly(c, c.self());
}

/// The archive has the new shape, so no argument is needed.
Results reshaped(const Call& c) {
  for (const char* name : {"dim", "start_dim", "end_dim", "other"})
    c.ignore(name);
  const Value* source = &c.self();
  if (c.meta().type != c.selfMeta.type)
    fail("a view that reads a tensor's bits as another type cannot be imported");
  // There and back, as around a decomposed product, must not move any element.
  while (source->shape() != c.shape() && madeBy(*source, "reshape"))
    source = &source->origin->self();
  return source->reshaped(c.shape());
}

Value reshapedBack(const Call& c, size_t /*result*/, const Value& changed) {
  return changed.reshaped(c.self().shape());
}

Value permutedBack(const Call& c, size_t /*result*/, const Value& changed) {
  const Order axes = permutationOf(c);
  Order inverse(axes.size());
  for (size_t i = 0; i < axes.size(); ++i)
    inverse[axes[i]] = static_cast<int>(i);
  return changed.permuted(inverse);
}

Results pieces(const Call& c) {
  std::vector<Value> all;
  for (const Range& piece : piecesOf(c))
    all.push_back(piece.count == 0 ? Value() : piece.of(c.self()).reshaped(c.shape(all.size())));
  return all;
}

/// The order of "self" in PyTorch's memory, which is known only where it fills a stretch of it.
Order memoryOrderOf(const Call& c) {
  const pt2::TensorMeta& self = c.selfMeta;
  Order order = naturalOrder(self.shape.size());
  std::ranges::stable_sort(order, std::greater(), [&](int axis) { return self.strides.at(axis); });
  int64_t count = elementCount(self.shape);
  for (const int axis : order) {
    count /= std::max<int64_t>(self.shape[axis], 1);
    if (self.shape[axis] > 1 && self.strides[axis] != count)
      fail("as_strided cannot be imported for a tensor with gaps or repeats in its memory");
  }
  return order;
}

Tensor stridedView(const Call& c, const Tensor& memory, const Shape& shape) {
  return asStrided(memory, shape, c.integers("stride"),
                   c.integer("storage_offset", c.selfMeta.offset) - c.selfMeta.offset);
}

Results strided(const Call& c) {
  return stridedView(c, c.self().whole(memoryOrderOf(c)), c.shape());
}

Results scatteredByStrides(const Call& c) {
  const Order order = memoryOrderOf(c);
  const Tensor x = c.self().whole(order);
  const Tensor source = c.operand("src", c.dtype()).whole();
  const Tensor positions = stridedView(c, c.scope.iota(elementCount(x.shape())), source.shape());
  return Value(reshape(indexScatter(reshape(x, {-1}), 0, positions, source), x.shape()), order);
}

constexpr Op kOps[] = {
    {"clone lift_fresh_copy", same},
    {"_to_copy", converted},
    {"to type_as", converted, Kind::conversion},
    {"contiguous resolve_conj resolve_neg conj conj_physical real positive", same,
     Kind::conversion},
    {"alias", same, Kind::view, itself},
    {"detach", [](const Call& c) -> Results { return detached(c.context, c.self()); }, Kind::view,
     [](const Call& c, size_t /*result*/, const Value& changed) {
       return changedUnseen(c.context, c.self(), changed);
     }},
    {"reshape view _unsafe_view reshape_as view_as flatten unflatten ravel squeeze unsqueeze "
     "atleast_1d atleast_2d atleast_3d",
     reshaped, Kind::reshape, reshapedBack},
    {"permute transpose swapaxes swapdims movedim moveaxis t numpy_T matrix_H",
     [](const Call& c) -> Results { return c.self().permuted(permutationOf(c)); }, Kind::view,
     permutedBack},
    {"mT mH adjoint", [](const Call& c) -> Results { return c.self().transposed(); }, Kind::view,
     [](const Call& /*c*/, size_t /*result*/, const Value& x) { return x.transposed(); }},
    {"expand expand_as broadcast_to",
     [](const Call& c) -> Results {
       c.ignore("other");
       return c.self().expanded(c.shape());
     },
     Kind::view},
    {"slice narrow", [](const Call& c) -> Results { return sliceOf(c, c.shape()).of(c.self()); },
     Kind::view,
     [](const Call& c, size_t /*result*/, const Value& changed) {
       return sliceOf(c, c.shape()).replacedIn(c.self(), changed);
     }},
    {"slice_scatter",
     [](const Call& c) -> Results {
       return sliceOf(c, c.value("src").shape()).replacedIn(c.self(), c.value("src"));
     }},
    {"select",
     [](const Call& c) -> Results { return selectionOf(c).of(c.self()).reshaped(c.shape()); },
     Kind::view,
     [](const Call& c, size_t /*result*/, const Value& changed) {
       return selectionOf(c).replacedIn(c.self(), changed);
     }},
    {"select_scatter",
     [](const Call& c) -> Results { return selectionOf(c).replacedIn(c.self(), c.value("src")); }},
    {"split split_with_sizes unsafe_split chunk unsafe_chunk tensor_split unbind", pieces,
     Kind::view,
     [](const Call& c, size_t result, const Value& changed) {
       return piecesOf(c).at(result).replacedIn(c.self(), changed);
     }},
    {"unfold",
     [](const Call& c) -> Results {
       const Tensor x = atLeastVector(c.self());
       return reshape(unfold(x, c.axis("dimension"), c.integer("size"), c.integer("step")),
                      c.shape());
     },
     Kind::view},
    {"as_strided", strided, Kind::view},
    {"as_strided_scatter", scatteredByStrides},
};

} // namespace

std::span<const Op> viewOps() { return kOps; }

} // namespace ingot::importer
