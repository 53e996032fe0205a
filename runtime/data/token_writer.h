#pragma once

#include "runtime/data/shard.h"

#include <filesystem>
#include <span>

namespace ingot {

/// Text or JSON Lines as a token file that has no name, and is gone with the shard.
Shard tokenizeToShard(std::span<const std::filesystem::path> files, const Tokenizer* tokenizer);

} // namespace ingot
