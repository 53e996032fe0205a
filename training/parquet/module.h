// The interface of libingot-parquet.so, which alone links Apache Arrow.
#pragma once

#include "training/parquet/record.h"

#include <string>
#include <string_view>

namespace ingot {

struct ParquetRequest {
  /// Stays open.
  int descriptor;
  OnRecord onRecord;
  /// For a cell of Parquet's type JSON.
  std::function<nlohmann::ordered_json(std::string_view text, int64_t row)> parse;
  /// Why the file cannot be read; empty if it can.
  std::string fault;
};

} // namespace ingot

/// The number in the name changes with ParquetRequest or Record.
extern "C" [[gnu::visibility("default")]] void ingotReadParquet1(ingot::ParquetRequest& request);
