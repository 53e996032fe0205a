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

  /// Visits the parts of `text` in their order: a token's with the spaces that it swallows, and
  /// each stretch between them with a null token. A spelling that `hides` is left in its stretch.
  void forEachPart(
      std::string_view text,
      const std::function<bool(std::string_view spelling, const AddedToken& token)>& hides,
      const std::function<void(std::string_view part, const AddedToken* token)>& visit) const;

private:
  /// The longest added token that `text` starts with, or null.
  const AddedToken* startOf(std::string_view text) const;

  /// Sorted by content.
  std::vector<AddedToken> tokens_;
  std::bitset<256> firstBytes_;
};

} // namespace ingot
