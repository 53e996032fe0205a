#pragma once

#include "runtime/base/refuse.h"

#include <cstddef>
#include <cstdint>

namespace ingot::jinja {

/// Bounds the time and the memory of rendering, by a count that is the same on every machine. A
/// step is an expression, an item of a list or a few bytes of text.
class Budget {
public:
  explicit Budget(uint64_t steps) : limit_(steps) {}

  void spend(uint64_t steps) {
    spent_ += steps;
    if (isExhausted())
      refuse("rendering takes more than the limit of {} steps", limit_);
  }
  void spendOnBytes(size_t bytes) { spend(bytes / kBytesPerStep); }

  uint64_t spent() const { return spent_; }
  bool isExhausted() const { return spent_ > limit_; }

private:
  static constexpr size_t kBytesPerStep = 16;

  uint64_t limit_;
  uint64_t spent_ = 0;
};

} // namespace ingot::jinja
