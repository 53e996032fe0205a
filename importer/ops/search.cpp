#include "importer/ops/search.h"

#include <ingot/functional/indexing.h>
#include <ingot/functional/scope_of.h>

#include <bit>

namespace ingot::importer {

Tensor placesIn(const Tensor& sorted, const Tensor& values, bool countsEqual) {
  const int64_t count = sorted.size(-1);
  Tensor place = scopeOf(values).full(values.shape(), 0, i32);
  for (uint64_t step = std::bit_floor(static_cast<uint64_t>(count)); step > 0; step /= 2) {
    const Tensor next = minimum(place + step, count);
    const Tensor last = gather(sorted, -1, next - 1);
    place = where(countsEqual ? last > values : last >= values, place, next);
  }
  return place;
}

} // namespace ingot::importer
