#include "training/text/spec.h"

#include "runtime/base/checksum.h"

#include <algorithm>

namespace ingot {

namespace {

uint64_t hashOf(uint64_t seed, std::string_view text, std::initializer_list<int64_t> numbers) {
  return checksumOf(std::as_bytes(std::span(numbers)),
                    checksumOf(std::as_bytes(std::span(text)), seed));
}

} // namespace

bool prefixesSpace(const TokenizerSpec& spec) {
  return spec.addsSpace != SpacePrefix::never ||
         std::ranges::any_of(spec.normalizers, &Normalizer::prepends);
}

std::optional<int32_t> findToken(const TokenizerSpec& spec, std::string_view text) {
  for (const auto* list : {&spec.added, &spec.configured}) {
    if (const auto added = std::ranges::find(*list, text, &AddedToken::content);
        added != list->end())
      return added->id;
  }
  const auto token = std::ranges::find(spec.bpe.tokens, text);
  if (text.empty() || token == spec.bpe.tokens.end())
    return std::nullopt;
  return token - spec.bpe.tokens.begin();
}

uint64_t fingerprintWith(uint64_t hash, const AddedToken& token) {
  return hashOf(hash, token.content,
                {token.id, token.normalized, token.stripsLeft, token.stripsRight});
}

uint64_t fingerprintOf(const TokenizerSpec& spec) {
  uint64_t hash = 0;
  const auto add = [&](std::string_view text, std::initializer_list<int64_t> numbers) {
    hash = hashOf(hash, text, numbers);
  };
  const auto addSplits = [&](const std::vector<Split>& splits) {
    for (const Split& split : splits)
      add(split.pattern, {split.keepsMatches, split.keepsGaps});
  };
  for (const AddedToken& token : spec.added)
    hash = fingerprintWith(hash, token);
  for (const auto& [form, pattern, content] : spec.normalizers) {
    if (form)
      add("form", {form->composed, form->compatible});
    else
      add(pattern + content, {std::ssize(pattern)});
  }
  addSplits(spec.splits);
  add("space", {static_cast<int64_t>(spec.addsSpace)});
  addSplits(spec.lastSplits);
  for (const std::string& token : spec.bpe.tokens)
    add(token, {});
  for (const Merge& merge : spec.bpe.merges)
    add({}, {merge.left, merge.right});
  add("bpe", {spec.bpe.ignoresMerges, spec.bpe.unknown.value_or(-1), spec.bpe.fusesUnknown});
  if (spec.bpe.byCharacters)
    add(spec.bpe.space, {spec.marksSpaces, !spec.bpe.fallback.empty()});
  return hash;
}

} // namespace ingot
