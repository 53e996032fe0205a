// Rows of a table, by their ids.
#include "importer/ops/integers.h"
#include "importer/ops/search.h"
#include "importer/ops/table.h"

#include <ingot/functional/indexing.h>
#include <ingot/functional/shapes.h>
#include <ingot/regions.h>

namespace ingot::importer {

namespace {

/// For each id, how many there are of it.
Tensor frequenciesOf(const Call& c, const Tensor& ids) {
  const Tensor none = c.scope.full({c.value("weight").size(0), 1}, 0);
  return take(scatterAdd(none, ids, unsqueeze(c.scope.full(ids.shape(), 1), -1)), ids);
}

Results embedded(const Call& c) {
  c.ignore("sparse");
  const Tensor ids = c.tensor("indices");
  Tensor rows = take(c.tensor("weight"), ids);
  const int64_t padding = c.integer("padding_idx", -1);
  if (const bool isScaled = c.flag("scale_grad_by_freq"); isScaled || padding >= 0)
    rows = withDerivative(rows, {rows}, [&](const Tensor& g) {
      return std::vector{
          where(unsqueeze(ids == padding, -1), 0, isScaled ? g / frequenciesOf(c, ids) : g)};
    });
  return rows;
}

/// Each bag's greatest element of each column, of which the first wins; 0 for an empty bag.
Tensor greatestOfBags(const Call& c, const Tensor& rows, const Tensor& bags, const Tensor& zeros) {
  const int64_t count = rows.size(0);
  const Tensor greatest = indexScatter(zeros, 0, bags, rows, {ScatterReduction::max, false});
  const Tensor positions =
      where(rows < take(greatest, bags), count, unsqueeze(c.scope.iota(count), 1));
  const Tensor first = indexScatter(c.scope.full(zeros.shape(), count, i32), 0, bags, positions,
                                    {ScatterReduction::min});
  return gather(pad(rows, 0, 0, 1), 0, first);
}

Results bagged(const Call& c) {
  enum class Mode : uint8_t { sum, mean, max };
  const auto mode = static_cast<Mode>(axisAmong(c.integer("mode", 0), 3));
  c.ignore("sparse");
  c.ignore("include_last_offset");
  if (c.flag("scale_grad_by_freq"))
    fail("embedding_bag cannot be imported with scale_grad_by_freq");
  const Tensor ids = flatten(c.tensor("indices"));
  const int64_t count = c.shape().at(0);
  // The padding goes to one more bag.
  int64_t padding = c.integer("padding_idx", -1);
  if (padding < 0 && c.name() == "embedding_bag" && c.has("padding_idx"))
    padding += c.value("weight").size(0);
  const Tensor bags = where(ids == padding, count,
                            placesIn(c.tensor("offsets"), c.scope.iota(ids.size(0)), true) - 1);
  Tensor rows = take(c.tensor("weight"), ids);
  if (c.has("per_sample_weights"))
    rows *= reshape(c.tensor("per_sample_weights"), {-1, 1});
  const Tensor zeros = c.scope.full({count + 1, rows.size(1)}, 0);
  Tensor y =
      mode == Mode::max ? greatestOfBags(c, rows, bags, zeros) : scatterAdd(zeros, bags, rows);
  if (mode == Mode::mean)
    y /= maximum(
        scatterAdd(c.scope.full({count + 1, 1}, 0), bags, c.scope.full({ids.size(0), 1}, 1)), 1);
  return slice(y, 0, 0, count);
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
    {"embedding_bag", bagged},
    {"_embedding_bag _embedding_bag_forward_only", bagged},
    {"one_hot", oneHotRows},
};

} // namespace

std::span<const Op> embeddingOps() { return kOps; }

} // namespace ingot::importer
