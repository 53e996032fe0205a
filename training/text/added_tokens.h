#pragma once

#include "training/text/spec.h"

#include <bitset>
#include <functional>
#include <string_view>
#include <vector>

namespace ingot {

/// Finds added tokens in a text: the leftmost, and of those the longest.
class AddedTokens {
public:
  explicit AddedTokens(std::vector<AddedToken> tokens);

  /// Appends the tokens' ids to `ids`, and has each stretch between them encoded in its turn.
  void encode(std::string_view text, std::vector<int32_t>& ids,
              const std::function<void(std::string_view)>& encodeStretch) const;

private:
  /// The longest added token that `text` starts with, or null.
  const AddedToken* startOf(std::string_view text) const;

  /// Sorted by content.
  std::vector<AddedToken> tokens_;
  std::bitset<256> firstBytes_;
};

} // namespace ingot
