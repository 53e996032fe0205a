// What a language model's data gives, in a form that a test can spell.
#pragma once

#include <ingot/data.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

namespace ingot::test {

using Ids = std::vector<int32_t>;

inline constexpr int32_t kIgnored = -100;

inline Ids inputOf(const Data& data, int64_t index, std::string_view name) {
  BatchBuffer buffer;
  data.read(index, buffer);
  const auto bytes = std::ranges::find(buffer.batch(), name, &Feed::name)->bytes;
  Ids values(bytes.size() / sizeof(int32_t));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

/// One pass over an input of bytes, with '|' after each batch, '_' for an ignored label and digits
/// for small numbers.
inline std::string spell(const Data& data, std::string_view name) {
  std::string text;
  for (int64_t index = 0; index < data.size(); ++index) {
    for (const int32_t id : inputOf(data, index, name))
      text += static_cast<char>(id == kIgnored ? '_' : id + (id < 10 ? '0' : 0));
    text += '|';
  }
  return text;
}

} // namespace ingot::test
