// Matches what a caller feeds with what a program reads. Nothing here allocates unless it throws.
#pragma once

#include <ingot/batch.h>
#include <ingot/program.h>

#include <span>
#include <string_view>

namespace ingot {

/// The first feed with this name, or null.
const Feed* findFeed(const Batch& batch, std::string_view name);

/// Throws an InputError if there is none with this name.
const TensorInfo& findInput(std::span<const TensorInfo> inputs, std::string_view name);

/// The input that `feed`, a part of `batch`, is for. Throws an InputError if there is none, if it
/// has another type, or if the batch feeds it twice.
const TensorInfo& matchInput(std::span<const TensorInfo> inputs, const Batch& batch,
                             const Feed& feed);

/// Writes a feed's elements as kernels expect them: a boolean as 0 or 1.
void copyFeed(const Feed& feed, std::byte* destination);
/// The same for at most `count` of its bytes, from `first` on.
void copyFeed(const Feed& feed, std::byte* destination, size_t first, size_t count);

} // namespace ingot
