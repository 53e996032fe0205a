#include "passes/sharding/tensor/tensor_placement.h"

namespace ingot::passes::tensor {
namespace {

/// Merging the axes outside a split one repeats its segments. These bound the list, and the IR that
/// spells it out.
constexpr int64_t kMostSegments = 1 << 16;
constexpr size_t kMostRuns = 64;

int64_t partOf(int64_t length, int64_t ranks) { return llvm::divideCeilSigned(length, ranks); }

/// Segments that come `from` times in a row, as segments that come `to` times.
std::optional<Dims> regrouped(ArrayRef<int64_t> segments, int64_t from, int64_t to) {
  const int64_t count = std::ssize(segments);
  if (count * from % to != 0 || count * from / to > kMostSegments)
    return std::nullopt;
  const int64_t period = count * from / to;
  for (int64_t i = 0; i < count; ++i)
    if (segments[i] != segments[(i + period) % count])
      return std::nullopt;
  return llvm::map_to_vector<4>(llvm::seq(period), [&](int64_t i) { return segments[i % count]; });
}

/// Segments of positions with `from` elements each, as segments of positions with `to`.
std::optional<Dims> rescaled(Dims segments, int64_t from, int64_t to, int64_t ranks) {
  for (int64_t& length : segments) {
    const int64_t elements = length * from;
    if (elements % to != 0 || partOf(elements / to, ranks) * to != partOf(length, ranks) * from)
      return std::nullopt;
    length = elements / to;
  }
  return segments;
}

} // namespace

SmallVector<Run, 2> runsOf(const Placement& placement, int64_t ranks) {
  SmallVector<Run, 2> runs;
  int64_t start = 0;
  int64_t localStart = 0;
  for (int64_t length : placement.segments) {
    if (runs.empty() || runs.back().length != length)
      runs.push_back({start, localStart, 0, length, partOf(length, ranks)});
    ++runs.back().count;
    start += length;
    localStart += runs.back().part;
  }
  return runs;
}

bool isPadded(const Placement& placement, int64_t ranks) {
  return llvm::any_of(placement.segments, [&](int64_t length) { return length % ranks != 0; });
}

int64_t localLength(ArrayRef<int64_t> segments, int64_t ranks) {
  int64_t total = 0;
  for (int64_t length : segments)
    total += partOf(length, ranks);
  return total;
}

Dims localShape(ArrayRef<int64_t> shape, const Placement& placement, int64_t ranks) {
  Dims local(shape);
  if (!placement.isWhole())
    local[placement.axis] = localLength(placement.segments, ranks);
  return local;
}

std::optional<Placement> reshaped(const Placement& placement, ArrayRef<int64_t> from,
                                  ArrayRef<int64_t> to, int64_t ranks) {
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    std::optional<Dims> segments =
        rescaled(placement.segments, product(from.drop_front(placement.axis + 1)),
                 product(to.drop_front(axis + 1)), ranks);
    if (segments)
      segments = regrouped(*segments, product(from.take_front(placement.axis)),
                           product(to.take_front(axis)));
    if (!segments)
      continue;
    Placement result{axis, *segments, placement.sequence};
    if (runsOf(result, ranks).size() <= kMostRuns)
      return result;
  }
  return std::nullopt;
}

} // namespace ingot::passes::tensor
