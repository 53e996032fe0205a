#pragma once

#include "runtime/format/format.h"

#include <array>
#include <map>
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
  void add(const Footprint& footprint);

private:
  /// For each byte, how much work a stream had when it last touched that byte.
  class Touches {
  public:
    void add(const std::vector<format::Buffer>& buffers, size_t work);
    size_t latestOf(const std::vector<format::Buffer>& buffers) const;

  private:
    /// By space and offset. An entry holds for all bytes up to the next entry.
    std::map<std::pair<uint32_t, uint64_t>, size_t> from_ = {{{0, 0}, 0}};
  };

  struct Stream {
    Touches reads;
    Touches writes;
    /// The last command of each piece of the stream's work.
    std::vector<uint32_t> lastCommands;
  };

  format::EntryT& entry_;
  size_t commands_ = 0;
  std::array<Stream, format::kStreams> streams_;
  /// [s][t]: how much of the work of stream t stream s has waited for.
  std::array<std::array<size_t, format::kStreams>, format::kStreams> awaited_ = {};
};

} // namespace ingot::codegen
