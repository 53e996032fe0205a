#pragma once

#include "training/data/data_file.h"

#include <span>

namespace ingot {

/// Tokenises text or records into `output`, which must be empty, as a token file.
TextCounts writeTokens(std::span<const DataFile> files, const Tokenizer* tokenizer,
                       const TokenizeOptions& options, File output);

} // namespace ingot
