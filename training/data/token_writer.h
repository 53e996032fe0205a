#pragma once

#include "training/data/data_file.h"
#include "training/data/shard.h"

#include <span>

namespace ingot {

/// Text or records as a token file that has no name, and is gone with the shard.
Shard tokenizeToShard(std::span<const DataFile> files, const Tokenizer* tokenizer);

} // namespace ingot
