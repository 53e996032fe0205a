#pragma once

#include "runtime/data/data_file.h"
#include "runtime/data/shard.h"

#include <span>

namespace ingot {

/// Text or records as a token file that has no name, and is gone with the shard.
Shard tokenizeToShard(std::span<const DataFile> files, const Tokenizer* tokenizer);

} // namespace ingot
