#include "training/data/fingerprint.h"

#include "runtime/base/checksum.h"

#include <ingot/data.h>

#include <algorithm>
#include <limits>
#include <set>

namespace ingot {

namespace {

uint64_t mix(int64_t number, uint64_t seed) {
  return checksumOf(std::as_bytes(std::span(&number, 1)), seed);
}

} // namespace

uint64_t fingerprintOf(uint64_t contents, std::initializer_list<int64_t> settings) {
  return checksumOf(std::as_bytes(std::span(settings)), contents);
}

uint64_t sampledChecksum(
    int64_t size, uint64_t seed,
    const std::function<std::span<const std::byte>(int64_t offset, int64_t count)>& read) {
  constexpr int64_t kRunLength = 1 << 18;
  constexpr int64_t kRuns = 64;
  const int64_t stride = std::max(kRunLength, (size + kRuns - 1) / kRuns);
  uint64_t hash = mix(size, seed);
  for (int64_t offset = 0; offset < size; offset += stride)
    hash = checksumOf(read(offset, std::min(kRunLength, size - offset)), hash);
  return hash;
}

uint64_t Data::fingerprint() const {
  const int64_t count = size();
  // A stream that never ends may be unable to reach its far end.
  const int64_t last = count == std::numeric_limits<int64_t>::max() ? 2 : count - 1;
  uint64_t hash = mix(count, 0);
  if (count < 1)
    return hash;
  BatchBuffer buffer;
  for (const int64_t index : std::set<int64_t>{0, last / 2, last}) {
    hash = mix(read(index, buffer), hash);
    // A sum, because the order of the inputs means nothing.
    uint64_t inputs = 0;
    for (const Feed& feed : buffer.batch())
      inputs += checksumOf(feed.bytes, checksumOf(std::as_bytes(std::span(feed.name)), hash));
    hash += inputs;
  }
  return hash;
}

} // namespace ingot
