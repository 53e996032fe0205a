#pragma once

#include "training/parquet/record.h"

#include <filesystem>

namespace ingot {

/// Loads the Parquet module. Throws an InputError if that is missing, or the file is damaged.
void readParquetRecords(const std::filesystem::path& path, const OnRecord& onRecord);

} // namespace ingot
