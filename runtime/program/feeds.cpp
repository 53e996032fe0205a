#include "runtime/program/feeds.h"

#include "runtime/base/refuse.h"

#include <algorithm>

namespace ingot {

const Feed* findFeed(const Batch& batch, std::string_view name) {
  const auto found = std::ranges::find(batch, name, &Feed::name);
  return found == batch.end() ? nullptr : &*found;
}

const TensorInfo& findInput(std::span<const TensorInfo> inputs, std::string_view name) {
  if (const auto found = std::ranges::find(inputs, name, &TensorInfo::name); found != inputs.end())
    return *found;
  std::string known;
  for (const TensorInfo& input : inputs) {
    if (const std::string quoted = fmt::format("'{}'", input.name); !known.ends_with(quoted))
      known += (known.empty() ? "" : ", ") + quoted;
  }
  refuse("the program has no input '{}'; it reads {}", name, known.empty() ? "none" : known);
}

const TensorInfo& matchInput(std::span<const TensorInfo> inputs, const Batch& batch,
                             const Feed& feed) {
  const TensorInfo& input = findInput(inputs, feed.name);
  if (findFeed(batch, feed.name) != &feed)
    refuse("the input '{}' is fed twice", feed.name);
  if (feed.dtype != input.dtype)
    refuse("the input '{}' is {}, but it is fed {}", feed.name, toString(input.dtype),
           toString(feed.dtype));
  return input;
}

void copyFeed(const Feed& feed, std::byte* destination) {
  copyFeed(feed, destination, 0, feed.bytes.size());
}

void copyFeed(const Feed& feed, std::byte* destination, size_t first, size_t count) {
  const auto bytes = feed.bytes.subspan(first, std::min(count, feed.bytes.size() - first));
  if (feed.dtype == boolean)
    std::ranges::transform(bytes, destination + first,
                           [](std::byte flag) { return std::min(flag, std::byte{1}); });
  else if (feed.bytes.data() != destination)
    std::ranges::copy(bytes, destination + first);
}

} // namespace ingot
