// A template's strings, which remember where each of their bytes came from.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::jinja {

/// The origin of what the template itself wrote. The caller numbers all other origins.
inline constexpr int32_t kTemplate = -1;
inline constexpr size_t kMaxTextBytes = size_t{1} << 26U;

struct Source {
  int32_t origin = kTemplate;
  /// The bytes were written between {% generation %} and {% endgeneration %}.
  bool isGenerated = false;

  bool operator==(const Source&) const = default;
};

/// Valid UTF-8. Throws an InputError before it grows beyond kMaxTextBytes.
class Text {
public:
  Text() = default;
  explicit Text(std::string_view bytes, Source source = {}) { append(bytes, source); }

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  /// The bytes of memory that a copy takes.
  size_t footprint() const { return size() + (runs_.size() * sizeof(Run)); }

  void append(std::string_view bytes, Source source = {});
  void append(const Text& other) { append(other, other.view()); }
  /// `part` lies within `other.view()`.
  void append(const Text& other, std::string_view part);
  /// `part` lies within `view()`.
  Text slice(std::string_view part) const;

  /// Calls `visit(bytes, source)` for each stretch of `part` that has one source.
  template <class Visitor> void forEachRun(std::string_view part, const Visitor& visit) const {
    size_t at = part.data() - bytes_.data();
    const size_t end = at + part.size();
    for (auto run = std::ranges::upper_bound(runs_, at, {}, &Run::end);
         run != runs_.end() && at < end; ++run) {
      const size_t stop = std::min<size_t>(run->end, end);
      visit(view().substr(at, stop - at), run->source);
      at = stop;
    }
    if (at < end)
      visit(view().substr(at, end - at), Source());
  }

private:
  struct Run {
    uint32_t end;
    Source source;
  };

  std::string bytes_;
  /// The bytes after the last run are the template's.
  std::vector<Run> runs_;
};

} // namespace ingot::jinja
