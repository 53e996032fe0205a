#include "runtime/refuse.h"
#include "runtime/text/added_tokens.h"
#include "runtime/text/bpe.h"
#include "runtime/text/pattern.h"
#include "runtime/text/spec.h"
#include "runtime/text/text_reader.h"

#include <ingot/tokenizer.h>

#include <algorithm>
#include <charconv>

namespace ingot {

namespace {

constexpr const char* kFingerprintKey = "tokenizer";
constexpr const char* kJsonKey = "tokenizer.json";
constexpr const char* kEndKey = "tokenizer.end";

struct Splitter {
  Pattern pattern;
  bool keepsMatches;
  bool keepsGaps;
};

std::vector<Splitter> compile(const std::vector<Split>& splits) {
  std::vector<Splitter> splitters;
  splitters.reserve(splits.size());
  for (const Split& split : splits)
    splitters.push_back({Pattern(split.pattern), split.keepsMatches, split.keepsGaps});
  return splitters;
}

/// Each of the `splitters` cuts the pieces of the one before.
template <class Visitor>
void forEachPiece(std::span<const Splitter> splitters, std::string_view text,
                  const Visitor& visit) {
  if (splitters.empty()) {
    visit(text);
    return;
  }
  const Splitter& splitter = splitters.front();
  for (size_t done = 0; done < text.size();) {
    const std::string_view match = splitter.pattern.find(text, done);
    const size_t start = match.data() - text.data();
    if (splitter.keepsGaps && start > done)
      forEachPiece(splitters.subspan(1), text.substr(done, start - done), visit);
    if (splitter.keepsMatches && !match.empty())
      forEachPiece(splitters.subspan(1), match, visit);
    done = start + match.size();
  }
}

std::string normalizeBy(const std::vector<NormalForm>& forms, std::string_view text) {
  std::string result(text);
  for (const NormalForm form : forms)
    result = normalize(result, form);
  return result;
}

AddedTokens addedTokensOf(const TokenizerSpec& spec, bool normalized) {
  std::vector<AddedToken> tokens;
  for (const AddedToken& token : spec.added) {
    if (token.normalized != normalized)
      continue;
    tokens.push_back(token);
    if (normalized)
      tokens.back().content = normalizeBy(spec.forms, token.content);
  }
  return AddedTokens(std::move(tokens));
}

std::optional<int32_t> customaryEndOfText(const TokenizerSpec& spec) {
  if (!spec.suffix.empty())
    return spec.suffix.back();
  for (const char* name : {"<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>"}) {
    if (const std::optional<int32_t> id = findToken(spec, name))
      return id;
  }
  return std::nullopt;
}

} // namespace

struct Tokenizer::Impl {
  explicit Impl(std::string text) : json(std::move(text)), spec(parseTokenizer(json)) {
    for (const AddedToken& token : spec.added) {
      bytes.resize(std::max<size_t>(bytes.size(), token.id + 1));
      bytes[token.id] = token.content;
    }
    for (const int32_t id : spec.prefix)
      check(id);
  }

  int32_t check(int32_t id) const {
    if (id < 0 || id >= std::ssize(bytes))
      refuse("the id {} is outside the tokenizer's vocabulary of {}", id, bytes.size());
    return id;
  }

  /// Text without added tokens, and normalised.
  void encodePlain(std::string_view text, std::vector<int32_t>& ids) const {
    const auto encodeWord = [&](std::string_view word) { bpe.encode(word, ids); };
    forEachPiece(splitters, text, [&](std::string_view piece) {
      if (spec.addsSpace && !piece.starts_with(' '))
        forEachPiece(lastSplitters, " " + std::string(piece), encodeWord);
      else
        forEachPiece(lastSplitters, piece, encodeWord);
    });
  }

  std::string json;
  TokenizerSpec spec;
  AddedTokens rawTokens = addedTokensOf(spec, false);
  AddedTokens normalizedTokens = addedTokensOf(spec, true);
  std::vector<Splitter> splitters = compile(spec.splits);
  std::vector<Splitter> lastSplitters = compile(spec.lastSplits);
  Bpe bpe{spec.bpe};
  /// Of each id.
  std::vector<std::string_view> bytes{spec.bpe.tokens.begin(), spec.bpe.tokens.end()};
  uint64_t fingerprint = fingerprintOf(spec);
  std::optional<int32_t> endOfText;
};

Tokenizer::Tokenizer(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Tokenizer Tokenizer::load(const std::filesystem::path& path) {
  std::error_code unreadable;
  const bool isFolder = std::filesystem::is_directory(path, unreadable);
  const std::filesystem::path file = isFolder ? path / "tokenizer.json" : path;
  if (isFolder && !std::filesystem::exists(file, unreadable))
    refuse("'{}' has no tokenizer.json; transformers writes one with `save_pretrained`",
           path.c_str());
  std::string json = readText(file);
  try {
    auto impl = std::make_shared<Impl>(std::move(json));
    // The neighbours of a file by another name may be about another tokenizer.
    if (file.filename() == "tokenizer.json")
      impl->endOfText = configuredEndOfText(file.parent_path(), impl->spec);
    if (!impl->endOfText)
      impl->endOfText = customaryEndOfText(impl->spec);
    if (impl->endOfText)
      impl->check(*impl->endOfText);
    return Tokenizer(std::move(impl));
  } catch (const InputError& error) {
    refuse("cannot use the tokenizer '{}': {}", file.c_str(), error.what());
  }
}

void Tokenizer::storeIn(Metadata& metadata) const {
  metadata[kFingerprintKey] = fmt::format("{:016x}", fingerprint());
  metadata[kJsonKey] = json();
  metadata[kEndKey] = endOfText() ? std::to_string(*endOfText()) : "";
}

std::optional<Tokenizer> Tokenizer::storedIn(const Metadata& metadata) {
  if (!metadata.contains(kJsonKey))
    return std::nullopt;
  try {
    auto impl = std::make_shared<Impl>(metadata.at(kJsonKey));
    if (const auto end = metadata.find(kEndKey); end != metadata.end() && !end->second.empty()) {
      int32_t id = -1;
      std::from_chars(end->second.data(), end->second.data() + end->second.size(), id);
      impl->endOfText = impl->check(id);
    }
    return Tokenizer(std::move(impl));
  } catch (const InputError& error) {
    refuse("cannot use the stored tokenizer: {}", error.what());
  }
}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  if (const size_t valid = validLength(text); valid < text.size())
    refuse("cannot tokenize text that is not UTF-8: it has the byte {:#04x} at offset {}",
           static_cast<uint8_t>(text[valid]), valid);
  std::vector<int32_t> ids;
  impl_->rawTokens.encode(text, ids, [&](std::string_view stretch) {
    impl_->normalizedTokens.encode(normalizeBy(impl_->spec.forms, stretch), ids,
                                   [&](std::string_view plain) { impl_->encodePlain(plain, ids); });
  });
  return ids;
}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  std::string text;
  for (const int32_t id : ids)
    text += impl_->bytes[impl_->check(id)];
  return text;
}

int64_t Tokenizer::vocabulary() const { return std::ssize(impl_->bytes); }

const std::vector<int32_t>& Tokenizer::prefix() const { return impl_->spec.prefix; }

std::optional<int32_t> Tokenizer::endOfText() const { return impl_->endOfText; }

uint64_t Tokenizer::fingerprint() const { return impl_->fingerprint; }

const std::string& Tokenizer::json() const { return impl_->json; }

} // namespace ingot
