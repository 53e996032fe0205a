#pragma once

#include "runtime/format/format.h"

#include <array>
#include <vector>

namespace ingot::codegen {

/// The bytes that some commands read and write.
struct Footprint {
  std::vector<format::Buffer> reads;
  std::vector<format::Buffer> writes;
};

/// Makes the commands of an entry wait for those of other streams that touch the same bytes, so
/// that the streams together do what the list does in order, however the memory plan reuses
/// buffers.
class StreamOrder {
public:
  explicit StreamOrder(format::EntryT& entry) : entry_(entry) {}

  /// Takes the commands that the entry has gained since the last call. They are of one stream.
  void add(Footprint footprint);

private:
  struct Work {
    Footprint footprint;
    uint32_t lastCommand;
  };

  format::EntryT& entry_;
  size_t commands_ = 0;
  std::array<std::vector<Work>, format::kStreams> work_;
  /// [s][t]: how much of the work of stream t stream s has waited for.
  std::array<std::array<size_t, format::kStreams>, format::kStreams> awaited_ = {};
};

} // namespace ingot::codegen
