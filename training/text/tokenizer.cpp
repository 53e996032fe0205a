#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "runtime/base/text_reader.h"
#include "training/text/added_tokens.h"
#include "training/text/bpe.h"
#include "training/text/pattern.h"
#include "training/text/spec.h"
#include "training/text/tokenizer_files.h"

#include <ingot/tokenizer.h>

#include <algorithm>
#include <utility>

namespace ingot {

namespace {

constexpr const char* kFingerprintKey = "tokenizer";
constexpr const char* kEndKey = "tokenizer.end";
/// JSON: the ids that `configuredEnds` gave, and the files besides tokenizer.json.
constexpr const char* kDetailsKey = "tokenizer.details";

using Json = nlohmann::json;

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
  std::string result;
  for (const NormalForm form : forms)
    text = result = normalize(text, form);
  return forms.empty() ? std::string(text) : std::move(result);
}

AddedTokens addedTokensOf(const TokenizerSpec& spec, bool normalized) {
  std::vector<AddedToken> tokens;
  for (const auto* list : {&spec.added, &spec.configured})
    std::ranges::copy_if(*list, std::back_inserter(tokens),
                         [&](const AddedToken& token) { return token.normalized == normalized; });
  if (normalized) {
    for (AddedToken& token : tokens)
      token.content = normalizeBy(spec.forms, token.content);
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

/// The end tokens that the files of a model's folder name. The tokenizer's own `eos_token` comes
/// first.
std::vector<int32_t> configuredEnds(const std::filesystem::path& folder, const Metadata& files,
                                    const TokenizerSpec& spec) {
  std::vector<int32_t> ends;
  if (const std::optional<std::string> text = namedToken(files, "eos_token")) {
    const std::optional<int32_t> id = findToken(spec, *text);
    if (!id)
      refuse("in {}, its eos_token '{}' is not one of the tokenizer's",
             member(objectIn(files, kTokenizerConfigName), "eos_token").is_null()
                 ? kTokenMapName
                 : kTokenizerConfigName,
             *text);
    ends.push_back(*id);
  }
  for (const char* name : {"config.json", kGenerationConfigName}) {
    if (std::error_code missing; std::filesystem::exists(folder / name, missing))
      std::ranges::copy(endIdsIn({{name, readText(folder / name)}}, name),
                        std::back_inserter(ends));
  }
  return ends;
}

/// Refuses the character of `word` that has the byte at `offset`, for which there is no token.
[[noreturn]] void refuseLoss(std::string_view word, size_t offset) {
  const Character lost = firstCharacter(word.substr(validLength(word.substr(0, offset))));
  refuse("the tokenizer has no token for the character U+{:04X}, and would leave it out; remove or "
         "replace it",
         lost.code);
}

} // namespace

struct Tokenizer::Impl {
  explicit Impl(Metadata texts) : files(std::move(texts)), spec(parseTokenizer(files)) {
    const auto add = [&](const AddedToken& token) {
      bytes.resize(std::max<size_t>(bytes.size(), token.id + 1));
      bytes[token.id] = token.content;
    };
    std::ranges::for_each(spec.added, add);
    ownVocabulary = std::ssize(bytes);
    std::ranges::for_each(spec.configured, add);
    for (const int32_t id : spec.prefix)
      check(id);
  }

  int32_t check(int32_t id) const {
    if (id < 0 || id >= std::ssize(bytes))
      refuse("the id {} is outside the tokenizer's vocabulary of {}", id, bytes.size());
    return id;
  }

  /// `fallback` ends a text if the files name no token for that.
  void setEnds(std::vector<int32_t> configured, std::optional<int32_t> fallback) {
    ends = std::move(configured);
    if (const std::optional<int32_t> first = ends.empty() ? fallback : ends.front())
      stops.push_back(check(*first));
    // A further end token that has no text is never sampled.
    for (const int32_t id : ends) {
      if (id >= 0 && id < std::ssize(bytes) && std::ranges::count(stops, id) == 0)
        stops.push_back(id);
    }
  }

  /// Encodes normalised text that holds no added tokens.
  void encodePlain(std::string_view text, bool continues, bool isLossless,
                   std::vector<int32_t>& ids, const std::function<void()>& drain) const {
    const auto encodeWord = [&](std::string_view word) {
      if (const size_t lost = isLossless ? bpe.firstLost(word) : word.size(); lost < word.size())
        refuseLoss(word, lost);
      bpe.encode(word, ids, drain);
      if (drain)
        drain();
    };
    forEachPiece(splitters, text, [&](std::string_view piece) {
      if (spec.addsSpace && !std::exchange(continues, false) && !piece.starts_with(' '))
        forEachPiece(lastSplitters, " " + std::string(piece), encodeWord);
      else
        forEachPiece(lastSplitters, piece, encodeWord);
    });
  }

  /// `drain`, if there is one, is called on the way and may empty `ids`.
  void encode(std::string_view text, bool continues, bool isLossless, std::vector<int32_t>& ids,
              const std::function<void()>& drain) const {
    if (const size_t valid = validLength(text); valid < text.size())
      refuse("cannot tokenize text that is not UTF-8: it has the byte {:#04x} at offset {}",
             static_cast<uint8_t>(text[valid]), valid);
    const auto onPlain = [&](std::string_view plain) {
      encodePlain(plain, continues && ids.empty(), isLossless, ids, drain);
    };
    rawTokens.encode(text, ids, [&](std::string_view stretch) {
      if (spec.forms.empty())
        normalizedTokens.encode(stretch, ids, onPlain);
      else
        normalizedTokens.encode(normalizeBy(spec.forms, stretch), ids, onPlain);
    });
  }

  Metadata files;
  TokenizerSpec spec;
  AddedTokens rawTokens = addedTokensOf(spec, false);
  AddedTokens normalizedTokens = addedTokensOf(spec, true);
  std::vector<Splitter> splitters = compile(spec.splits);
  std::vector<Splitter> lastSplitters = compile(spec.lastSplits);
  Bpe bpe{spec.bpe};
  /// The bytes of each id.
  std::vector<std::string_view> bytes{spec.bpe.tokens.begin(), spec.bpe.tokens.end()};
  /// The vocabulary and the fingerprint of tokenizer.json alone.
  int64_t ownVocabulary = 0;
  uint64_t fingerprint = fingerprintOf(spec);
  /// The end tokens, as the files list them.
  std::vector<int32_t> ends;
  std::vector<int32_t> stops;
};

Tokenizer::Tokenizer(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

// tokenizer.json spells a byte that does not print as the next unused character from U+0100 on.
Tokenizer Tokenizer::bytes() {
  JsonOutput vocabulary;
  int standIn = kByteValues;
  for (int byte = 0; byte < kByteValues; ++byte) {
    const bool prints = (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad);
    const std::string character =
        parseJson(fmt::format(R"("\u{:04x}")", prints ? byte : standIn++));
    vocabulary[character] = byte;
  }
  const JsonOutput byteLevel = {{"type", "ByteLevel"},
                                {"add_prefix_space", false},
                                {"trim_offsets", true},
                                {"use_regex", false}};
  const std::string json = jsonLine(
      {{"version", "1.0"},
       {"added_tokens", JsonOutput::array()},
       {"pre_tokenizer", byteLevel},
       {"decoder", byteLevel},
       {"model", {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", JsonOutput::array()}}}});
  return storedIn({{kTokenizerName, json}}).value();
}

Tokenizer Tokenizer::load(const std::filesystem::path& path) {
  std::error_code unreadable;
  if (path == "bytes" && !std::filesystem::exists(path, unreadable))
    return bytes();
  const bool isFolder = std::filesystem::is_directory(path, unreadable);
  const std::filesystem::path file = isFolder ? path / kTokenizerName : path;
  const bool exists = std::filesystem::exists(file, unreadable);
  if (isFolder && !exists)
    refuse("'{}' has no tokenizer.json; transformers writes one with `save_pretrained`",
           path.c_str());
  // The neighbours of a file by another name may be about another tokenizer.
  const bool hasNeighbours = exists && file.filename() == kTokenizerName;
  Metadata files = hasNeighbours ? readTokenizerFiles(file.parent_path())
                                 : Metadata{{kTokenizerName, readText(file)}};
  try {
    auto impl = std::make_shared<Impl>(std::move(files));
    impl->setEnds(hasNeighbours ? configuredEnds(file.parent_path(), impl->files, impl->spec)
                                : std::vector<int32_t>(),
                  customaryEndOfText(impl->spec));
    return Tokenizer(std::move(impl));
  } catch (const InputError& error) {
    refuse("cannot use the tokenizer '{}': {}", file.c_str(), error.what());
  }
}

void Tokenizer::storeIn(Metadata& metadata) const {
  metadata[kFingerprintKey] = fmt::format("{:016x}", fingerprint(0));
  metadata[kTokenizerName] = json();
  metadata[kEndKey] = endOfText() ? std::to_string(*endOfText()) : "";
  Json details = {{"ends", impl_->ends}, {"files", files()}};
  details["files"].erase(kTokenizerName);
  metadata[kDetailsKey] = details.dump();
}

std::optional<Tokenizer> Tokenizer::storedIn(const Metadata& metadata) {
  if (!metadata.contains(kTokenizerName))
    return std::nullopt;
  try {
    const Json details = objectIn(metadata, kDetailsKey);
    Metadata files = details.value("files", Metadata());
    files[kTokenizerName] = metadata.at(kTokenizerName);
    std::optional<int32_t> end;
    if (const auto found = metadata.find(kEndKey);
        found != metadata.end() && !found->second.empty())
      end = parseJson(found->second).get<int32_t>();
    auto impl = std::make_shared<Impl>(std::move(files));
    impl->setEnds(details.value("ends", std::vector<int32_t>()), end);
    return Tokenizer(std::move(impl));
  } catch (const Json::exception& error) {
    refuse("cannot use the stored tokenizer: {}", reasonOf(error));
  } catch (const InputError& error) {
    refuse("cannot use the stored tokenizer: {}", error.what());
  }
}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  std::vector<int32_t> ids;
  impl_->encode(text, /*continues=*/false, isLossless_, ids, {});
  return ids;
}

void Tokenizer::encode(std::string_view text,
                       const std::function<void(std::span<const int32_t>)>& onIds) const {
  constexpr size_t kPartIds = 1 << 14;
  std::vector<int32_t> ids;
  impl_->encode(text, /*continues=*/false, isLossless_, ids, [&] {
    if (ids.size() >= kPartIds) {
      onIds(ids);
      ids.clear();
    }
  });
  onIds(ids);
}

std::vector<int32_t> Tokenizer::encodeContinuation(std::string_view text) const {
  std::vector<int32_t> ids;
  impl_->encode(text, /*continues=*/true, isLossless_, ids, {});
  return ids;
}

Tokenizer Tokenizer::lossless() const {
  Tokenizer copy = *this;
  copy.isLossless_ = true;
  return copy;
}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  std::string text;
  for (const int32_t id : ids)
    text += impl_->bytes[impl_->check(id)];
  return text;
}

int64_t Tokenizer::vocabulary() const { return std::ssize(impl_->bytes); }

const std::vector<int32_t>& Tokenizer::prefix() const { return impl_->spec.prefix; }

std::optional<int32_t> Tokenizer::endOfText() const {
  return stops().empty() ? std::nullopt : std::optional(stops().front());
}

const std::vector<int32_t>& Tokenizer::stops() const { return impl_->stops; }

bool Tokenizer::endsText(std::span<const int32_t> ids) const {
  for (; !ids.empty(); ids = ids.first(ids.size() - 1)) {
    if (std::ranges::count(stops(), ids.back()) > 0)
      return true;
    if (decode(ids.last(1)).find_first_not_of(" \t\r\n") != std::string::npos)
      break;
  }
  return false;
}

uint64_t Tokenizer::fingerprint(int64_t largestId) const {
  uint64_t hash = impl_->fingerprint;
  for (const AddedToken& token : impl_->spec.configured) {
    if (token.id >= impl_->ownVocabulary && token.id <= largestId)
      hash = fingerprintWith(hash, token);
  }
  return hash;
}

const std::string& Tokenizer::json() const { return files().at(kTokenizerName); }

const Metadata& Tokenizer::files() const { return impl_->files; }

bool Tokenizer::isBare() const { return files().size() == 1 && impl_->ends.empty(); }

} // namespace ingot
