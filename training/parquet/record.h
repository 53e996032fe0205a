// The rows of a data set, from JSON or Parquet, as JSON objects.
#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <functional>

namespace ingot {

struct Record {
  nlohmann::ordered_json fields;
  /// The line that it starts in, or its row, from 1.
  int64_t number = 0;
  /// The share of the file that has been read.
  double progress = 0;
};

/// Says whether to go on.
using OnRecord = std::function<bool(Record&&)>;

} // namespace ingot
