#include "training/jinja/text.h"

#include "runtime/base/refuse.h"

namespace ingot::jinja {

void Text::append(std::string_view bytes, Source source) {
  const size_t start = size();
  if (start + bytes.size() > kMaxTextBytes)
    refuse("a text grows beyond the limit of {} MiB", kMaxTextBytes >> 20U);
  bytes_ += bytes;
  if (bytes.empty() || source == Source())
    return;
  if (start > (runs_.empty() ? 0 : runs_.back().end))
    runs_.push_back({static_cast<uint32_t>(start), {}});
  if (runs_.empty() || runs_.back().source != source)
    runs_.push_back({0, source});
  runs_.back().end = size();
}

void Text::append(const Text& other, std::string_view part) {
  other.forEachRun(part, [&](std::string_view bytes, Source source) { append(bytes, source); });
}

Text Text::slice(std::string_view part) const {
  Text result;
  result.append(*this, part);
  return result;
}

} // namespace ingot::jinja
