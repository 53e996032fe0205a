// Placing elements along one axis, by a tensor of indices.
#include "importer/ops/images.h"
#include "importer/ops/indices.h"
#include "importer/ops/table.h"

#include <ingot/functional/shapes.h>

#include <map>

namespace ingot::importer {

namespace {

ScatterReduction reductionOf(const std::string& name) {
  using enum ScatterReduction;
  static const std::map<std::string, ScatterReduction> reductions = {
      {"", replace},      {"sum", sum},   {"add", sum},  {"prod", prod},
      {"multiply", prod}, {"mean", mean}, {"amax", max}, {"amin", min}};
  if (!reductions.contains(name))
    fail("there is no reduction '{}'", name);
  return reductions.at(name);
}

Tensor scatteredInto(const Call& c, const Tensor& x, int axis, const Tensor& indices,
                     const Tensor& updates, const ScatterOptions& options = {}) {
  return written(
      c, x, updates, options.reduction,
      [&](Tensor into, Tensor each) { return scatter(into, axis, indices, each, options); },
      [&](Tensor g) { return gather(g, axis, indices); });
}

Results scattered(const Call& c, const std::string& reduction) {
  const ScatterOptions options{reductionOf(reduction), c.flag("include_self", true)};
  const int axis = c.axis();
  const Value updates = updatesOf(c, c.has("src") ? "src" : "value");
  if (c.value("index").isEmpty())
    return c.self();
  const Tensor indices = atLeastVector(c.value("index"));
  const Tensor x = atLeastVector(updatesOf(c, "self"));
  Tensor y = scatteredInto(c, cutTo(x, indices.shape(), axis), axis, indices,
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
  const Tensor x = atLeastVector(updatesOf(c, "self"));
  const Tensor indices = reshape(c.tensor("index"), {-1});
  Tensor updates = updatesOf(c, c.has("source") ? "source" : "value").whole();
  if (c.has("value"))
    return reshape(indexScatter(x, c.axis(), fromStart(indices, x.size(c.axis())), updates),
                   c.shape());
  if (c.number("alpha", 1) != 1)
    updates = updates * c.number("alpha");
  const Tensor y = written(
      c, x, updates, options.reduction,
      [&](Tensor into, Tensor each) {
        return indexScatter(into, c.axis(), indices, each, options);
      },
      [&](Tensor g) { return reshape(indexSelect(g, c.axis(), indices), updates.shape()); });
  return reshape(y, c.shape());
}

Results putFlat(const Call& c) {
  const Tensor x = reshape(updatesOf(c, "self").whole(), {-1});
  const auto reduction = c.flag("accumulate") ? ScatterReduction::sum : ScatterReduction::replace;
  return reshape(scatteredInto(c, x, 0, fromStart(reshape(c.tensor("index"), {-1}), x.size(0)),
                               reshape(updatesOf(c, "source").whole(), {-1}), {reduction}),
                 c.shape());
}

/// Zeros, with each element at the position that pooling took it from.
template <int Axes> Results unpooled(const Call& c) {
  c.ignore("stride");
  c.ignore("padding");
  const int64_t area = elementCount(resultSize(c, Axes).list);
  const int64_t images = elementCount(c.shape()) / area;
  const auto rows = [&](const char* name) { return reshape(c.tensor(name), {images, -1}); };
  return reshape(
      scatteredInto(c, c.scope.full({images, area}, 0), 1, rows("indices"), rows("self")),
      c.shape());
}

constexpr Op kOps[] = {
    {"scatter scatter_reduce", [](const Call& c) { return scattered(c, c.text("reduce")); }},
    {"scatter_add", [](const Call& c) { return scattered(c, "sum"); }},
    {"index_copy index_fill index_reduce",
     [](const Call& c) { return scatteredAlong(c, c.text("reduce")); }},
    {"index_add", [](const Call& c) { return scatteredAlong(c, "sum"); }},
    {"put", putFlat},
    {"max_unpool2d", unpooled<2>},
    {"max_unpool3d", unpooled<3>},
};

} // namespace

std::span<const Op> scatteringOps() { return kOps; }

} // namespace ingot::importer
