#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "runtime/base/text_reader.h"
#include "training/text/tokenizer_class.h"
#include "training/text/tokenizer_files.h"
#include "training/text/tokenizer_impl.h"

#include <algorithm>
#include <utility>

namespace ingot {

namespace {

constexpr const char* kFingerprintKey = "tokenizer";
constexpr const char* kEndKey = "tokenizer.end";
/// JSON: the ids that `configuredEnds` gave, and the files besides tokenizer.json.
constexpr const char* kDetailsKey = "tokenizer.details";

using Json = nlohmann::json;

std::optional<int32_t> customaryEndOfText(const TokenizerSpec& spec) {
  if (!spec.suffix.empty())
    return spec.suffix.back();
  for (const char* name : {"<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>"}) {
    if (const std::optional<int32_t> id = findToken(spec, name))
      return id;
  }
  return std::nullopt;
}

/// Empty if the folder has no config.json that names one.
std::string modelTypeIn(const std::filesystem::path& folder) {
  const char* name = "config.json";
  if (std::error_code missing; !std::filesystem::exists(folder / name, missing))
    return "";
  const Json type = member(objectIn({{name, readText(folder / name)}}, name), "model_type");
  return type.is_string() ? type.get<std::string>() : "";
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

} // namespace

Tokenizer::Impl::Impl(Metadata texts)
    : files(std::move(texts)), encoder(std::make_shared<Encoder>(parseTokenizer(files))),
      fingerprint(fingerprintOf(spec())) {
  for (const int32_t id : spec().prefix)
    check(id);
}

int32_t Tokenizer::Impl::check(int32_t id) const {
  if (id < 0 || id >= encoder->vocabulary())
    refuse("the id {} is outside the tokenizer's vocabulary of {}", id, encoder->vocabulary());
  return id;
}

void Tokenizer::Impl::setEnds(std::vector<int32_t> configured, std::optional<int32_t> fallback) {
  ends = std::move(configured);
  stops.clear();
  if (const std::optional<int32_t> first = ends.empty() ? fallback : ends.front())
    stops.push_back(check(*first));
  // A further end token that has no text is never sampled.
  for (const int32_t id : ends) {
    if (id >= 0 && id < encoder->vocabulary() && std::ranges::count(stops, id) == 0)
      stops.push_back(id);
  }
}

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
    std::vector<int32_t> ends;
    if (hasNeighbours) {
      const std::filesystem::path folder = file.parent_path();
      if (const Json stages = stagesOfClass(impl->spec(), impl->files, modelTypeIn(folder));
          !stages.is_null())
        impl = std::make_shared<Impl>(withStages(std::move(impl->files), stages));
      ends = configuredEnds(folder, impl->files, impl->spec());
    }
    impl->setEnds(std::move(ends), customaryEndOfText(impl->spec()));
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
  impl_->encoder->encode(text, {.isLossless = isLossless_}, ids);
  return ids;
}

void Tokenizer::encode(std::string_view text,
                       const std::function<void(std::span<const int32_t>)>& onIds,
                       bool continues) const {
  constexpr size_t kPartIds = 1 << 14;
  std::vector<int32_t> ids;
  impl_->encoder->encode(text, {continues, isLossless_}, ids, [&] {
    if (ids.size() >= kPartIds) {
      onIds(ids);
      ids.clear();
    }
  });
  onIds(ids);
}

std::vector<int32_t> Tokenizer::encodeContinuation(std::string_view text) const {
  std::vector<int32_t> ids;
  impl_->encoder->encode(text, {.continues = true, .isLossless = isLossless_}, ids);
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
    text += impl_->encoder->bytesOf(impl_->check(id));
  return text;
}

std::string Tokenizer::decodeText(std::span<const int32_t> ids) const {
  const std::string text = decode(ids);
  return text.substr(impl_->stripsSpace() && text.starts_with(' ') ? 1 : 0);
}

int64_t Tokenizer::vocabulary() const { return impl_->encoder->vocabulary(); }

const std::vector<int32_t>& Tokenizer::prefix() const { return impl_->spec().prefix; }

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
  const TokenizerSpec& spec = impl_->spec();
  int64_t ownVocabulary = std::ssize(spec.bpe.tokens);
  for (const AddedToken& token : spec.added)
    ownVocabulary = std::max<int64_t>(ownVocabulary, token.id + 1);
  for (const AddedToken& token : spec.configured) {
    if (token.id >= ownVocabulary && token.id <= largestId)
      hash = fingerprintWith(hash, token);
  }
  return hash;
}

const std::string& Tokenizer::json() const { return files().at(kTokenizerName); }

const Metadata& Tokenizer::files() const { return impl_->files; }

bool Tokenizer::isBare() const { return files().size() == 1 && impl_->ends.empty(); }

} // namespace ingot
