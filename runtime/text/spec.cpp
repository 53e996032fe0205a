#include "runtime/text/spec.h"

#include "runtime/checksum.h"

#include <algorithm>

namespace ingot {

std::optional<int32_t> findToken(const TokenizerSpec& spec, std::string_view text) {
  if (const auto added = std::ranges::find(spec.added, text, &AddedToken::content);
      added != spec.added.end())
    return added->id;
  const auto token = std::ranges::find(spec.bpe.tokens, text);
  if (text.empty() || token == spec.bpe.tokens.end())
    return std::nullopt;
  return token - spec.bpe.tokens.begin();
}

uint64_t fingerprintOf(const TokenizerSpec& spec) {
  uint64_t hash = 0;
  const auto add = [&](std::string_view text, std::initializer_list<int64_t> numbers) {
    hash = checksumOf(std::as_bytes(std::span(text)), hash);
    hash = checksumOf(std::as_bytes(std::span(numbers)), hash);
  };
  const auto addSplits = [&](const std::vector<Split>& splits) {
    for (const Split& split : splits)
      add(split.pattern, {split.keepsMatches, split.keepsGaps});
  };
  for (const AddedToken& token : spec.added)
    add(token.content, {token.id, token.normalized, token.stripsLeft, token.stripsRight});
  for (const NormalForm& form : spec.forms)
    add("form", {form.composed, form.compatible});
  addSplits(spec.splits);
  add("space", {spec.addsSpace});
  addSplits(spec.lastSplits);
  for (const std::string& token : spec.bpe.tokens)
    add(token, {});
  for (const Merge& merge : spec.bpe.merges)
    add({}, {merge.left, merge.right});
  add("bpe", {spec.bpe.ignoresMerges, spec.bpe.unknown.value_or(-1), spec.bpe.fusesUnknown});
  return hash;
}

} // namespace ingot
