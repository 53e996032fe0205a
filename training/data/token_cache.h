// Tokenised data kept between runs, as token files under a hash of all that decides their bytes.
#pragma once

#include "training/data/data_file.h"
#include "training/data/shard.h"

#include <span>

namespace ingot {

struct Tokenized {
  Shard shard;
  bool wasCached = false;
};

/// Text or records as a token file: the cache's, or else a new one that has no name and is gone
/// with the shard. A cache that is damaged or cannot be written only costs time.
Tokenized tokenizeToShard(std::span<const DataFile> files, const Tokenizer* tokenizer,
                          const TokenizeOptions& options);

} // namespace ingot
