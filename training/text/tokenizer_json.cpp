// Reads tokenizer.json. "truncation" and "padding" are ignored: they fit ids into a batch, which is
// the data's job here.

#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "training/text/pattern.h"
#include "training/text/spec.h"
#include "training/text/tokenizer_files.h"

#include <algorithm>
#include <array>
#include <functional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace ingot {

namespace {

using Json = nlohmann::json;
/// Maps a token, as the file spells it, to its id.
using Ids = std::unordered_map<std::string_view, int32_t>;

constexpr uint64_t kMaxVocabulary = 1 << 24;
/// Ids that no token has take memory all the same.
constexpr size_t kMaxUnusedIds = 1 << 16;
/// Encoding recurses through the splits.
constexpr size_t kMaxSplits = 256;
/// Each may multiply the size of a text.
constexpr size_t kMaxReplacements = 4;
constexpr size_t kMaxReplacementBytes = 8;
/// The pattern that "ByteLevel" splits by.
constexpr const char* kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

const std::string& textOf(const Json& value) {
  if (!value.is_string())
    refuse("it has a JSON {} where a name or a token must be", value.type_name());
  return value.get_ref<const std::string&>();
}

int32_t idOf(const Json& value) {
  if (!value.is_number_unsigned() || value.get<uint64_t>() >= kMaxVocabulary)
    refuse("the id {} is not a whole number below {}", value.dump(), kMaxVocabulary);
  return value.get<int32_t>();
}

bool isOn(const Json& object, const char* key, bool fallback = false) {
  const Json& value = member(object, key);
  return value.is_null() ? fallback : value.get<bool>();
}

/// Visits a stage or, if it is a "Sequence", those in its list.
void forEachStage(const Json& stage, const char* list,
                  const std::function<void(const std::string& type, const Json&)>& visit) {
  if (stage.is_null())
    return;
  if (const std::string& type = textOf(stage.at("type")); type != "Sequence") {
    visit(type, stage);
    return;
  }
  for (const Json& inner : stage.at(list))
    forEachStage(inner, list, visit);
}

/// tokenizer.json spells each byte as a visible character: as itself if it is visible in Latin-1,
/// and the other bytes, in their order, from U+0100 on. Empty for a token that is not spelled so.
std::string bytesOfToken(std::string_view spelling) {
  static const auto kBytes = [] {
    std::array<int, 0x200> bytes = {};
    bytes.fill(-1);
    int substitute = 0x100;
    for (int byte = 0; byte < 0x100; ++byte) {
      const bool isVisible = (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad);
      bytes[isVisible ? byte : substitute++] = byte;
    }
    return bytes;
  }();
  std::string bytes;
  while (!spelling.empty()) {
    const auto [code, length] = firstCharacter(spelling);
    if (code >= std::ssize(kBytes) || kBytes[code] < 0)
      return {};
    bytes += static_cast<char>(kBytes[code]);
    spelling.remove_prefix(length);
  }
  return bytes;
}

void checkModel(const Json& model) {
  const Json& type = member(model, "type");
  if (type.is_null() ? !model.contains("merges") : type != "BPE")
    refuse("its model is {}, and only BPE is supported", type.is_null() ? "not BPE" : textOf(type));
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = member(model, key);
    if (!value.is_null() && value != 0 && value != Json(false) && value != Json(""))
      refuse("the model's {} of {} is not supported", key, value.dump());
  }
}

Merge parseMerge(const Json& merge, const Ids& ids) {
  const auto find = [&](std::string_view token) {
    const auto found = ids.find(token);
    if (found == ids.end())
      refuse("the merge {} needs '{}', which is not in the vocab", merge.dump(), token);
    return found->second;
  };
  std::string_view left;
  std::string_view right;
  if (merge.is_array() && merge.size() == 2) {
    left = textOf(merge[0]);
    right = textOf(merge[1]);
  } else if (merge.is_string() && std::ranges::count(textOf(merge), ' ') == 1) {
    const std::string_view both = textOf(merge);
    left = both.substr(0, both.find(' '));
    right = both.substr(left.size() + 1);
  } else {
    refuse("the merge {} is not a pair", merge.dump());
  }
  return {find(left), find(right), find(std::string(left).append(right))};
}

void parseModel(const Json& model, Ids& ids, BpeSpec& bpe) {
  bpe.ignoresMerges = isOn(model, "ignore_merges");
  for (const auto& [spelling, value] : model.at("vocab").get_ref<const Json::object_t&>()) {
    const int32_t id = idOf(value);
    if (const size_t tokens = model.at("vocab").size();
        std::cmp_greater(id, tokens + kMaxUnusedIds))
      refuse("the vocab has the id {} but only {} tokens; the limit is {} unused ids", id, tokens,
             kMaxUnusedIds);
    bpe.tokens.resize(std::max<size_t>(bpe.tokens.size(), id + 1));
    if (!bpe.tokens[id].empty())
      refuse("the vocab has the id {} twice", id);
    bpe.tokens[id] = bpe.byCharacters ? spelling : bytesOfToken(spelling);
    ids.emplace(spelling, id);
  }
  for (const Json& merge : model.at("merges")) {
    if (!merge.is_string() || !textOf(merge).starts_with("#version"))
      bpe.merges.push_back(parseMerge(merge, ids));
  }
  if (const Json& unknown = member(model, "unk_token"); !unknown.is_null()) {
    if (const auto found = ids.find(textOf(unknown)); found != ids.end())
      bpe.unknown = found->second;
    bpe.fusesUnknown = isOn(model, "fuse_unk");
  }
  if (!isOn(model, "byte_fallback"))
    return;
  if (!bpe.byCharacters)
    refuse("the model's byte_fallback is not supported together with ByteLevel");
  for (int byte = 0; byte <= UINT8_MAX; ++byte) {
    const auto found = ids.find(fmt::format("<0x{:02X}>", byte));
    bpe.fallback.push_back(found == ids.end() ? -1 : found->second);
  }
}

/// The tokenizers library numbers added tokens itself, whatever a file says.
class Numbering {
public:
  explicit Numbering(const Ids& ids) : ids_(ids), next_(static_cast<int32_t>(ids.size())) {}

  /// Numbers `tokens`, and returns those that are new.
  std::vector<AddedToken> add(const Json& tokens) {
    std::vector<AddedToken> added;
    for (const Json& token : tokens) {
      const std::string& content = textOf(token.at("content"));
      if (isOn(token, "special"))
        special_.insert(content);
      if (content.empty() || !known_.insert(content).second)
        continue;
      if (isOn(token, "single_word"))
        refuse("single_word, on the added token '{}', is not supported", content);
      const int32_t id = ids_.contains(content) ? ids_.at(content) : next_;
      if (token.contains("id") && id != idOf(token.at("id")))
        refuse("the added token '{}' has the id {}, but by the vocab it is {}", content,
               idOf(token.at("id")), id);
      next_ = std::max(next_, id + 1);
      added.push_back({content, id, isOn(token, "normalized", !isOn(token, "special")),
                       isOn(token, "lstrip"), isOn(token, "rstrip")});
    }
    return added;
  }

  bool isSpecial(const AddedToken& token) const { return special_.contains(token.content); }

private:
  const Ids& ids_;
  int32_t next_;
  std::unordered_set<std::string> known_;
  std::unordered_set<std::string> special_;
};

Split parseSplit(const Json& stage) {
  const Json& pattern = stage.at("pattern");
  Split split = {pattern.contains("Regex") ? textOf(pattern.at("Regex"))
                                           : literalPattern(textOf(pattern.at("String")))};
  const std::string& behavior = textOf(stage.at("behavior"));
  if (behavior == "Removed")
    (isOn(stage, "invert") ? split.keepsGaps : split.keepsMatches) = false;
  else if (behavior != "Isolated")
    refuse("the Split behavior {} is not supported; Isolated and Removed are", behavior);
  return split;
}

void parseNormalizer(const Json& stages, TokenizerSpec& spec) {
  size_t replacements = 0;
  forEachStage(stages, "normalizers", [&](const std::string& type, const Json& stage) {
    if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
      spec.normalizers.push_back({NormalForm{type.ends_with('C'), type.starts_with("NFK")}});
      return;
    }
    if (type != "Prepend" && type != "Replace")
      refuse("the normalizer {} is not supported; NFC, NFD, NFKC, NFKD, Prepend and Replace are",
             type);
    Normalizer normalizer = {.content =
                                 textOf(stage.at(type == "Prepend" ? "prepend" : "content"))};
    if (type == "Replace") {
      const Json& pattern = member(stage.at("pattern"), "String");
      if (pattern.is_null() || textOf(pattern).empty() || normalizer.content.empty())
        refuse("the normalizer Replace is supported only from one string to another");
      normalizer.pattern = textOf(pattern);
    }
    if (++replacements > kMaxReplacements || normalizer.content.size() > kMaxReplacementBytes)
      refuse("the limit is {} normalizers that replace or prepend, each with {} bytes",
             kMaxReplacements, kMaxReplacementBytes);
    spec.normalizers.push_back(std::move(normalizer));
  });
}

void parseMetaspace(const Json& stage, TokenizerSpec& spec) {
  const std::string& space = spec.bpe.space = textOf(stage.at("replacement"));
  if (space.empty() || firstCharacter(space).bytes < space.size())
    refuse("the replacement of Metaspace must be one character");
  spec.marksSpaces = true;
  const std::string scheme =
      stage.value("prepend_scheme", isOn(stage, "add_prefix_space", true) ? "always" : "never");
  if (scheme != "always" && scheme != "first" && scheme != "never")
    refuse("the prepend_scheme '{}' is not one of always, first and never", scheme);
  if (scheme != "never")
    spec.addsSpace = scheme == "first" ? SpacePrefix::first : SpacePrefix::always;
  if (isOn(stage, "split", true))
    spec.lastSplits.push_back(
        {fmt::format(R"(\x{{{0:x}}}[^\x{{{0:x}}}]*)", firstCharacter(space).code)});
}

void parsePreTokenizer(const Json& stages, TokenizerSpec& spec) {
  const bool hasNoSpaces = !spec.normalizers.empty() && spec.normalizers.back().pattern == " " &&
                           spec.normalizers.back().content.find(' ') == std::string::npos;
  if (hasNoSpaces)
    spec.bpe.space = spec.normalizers.back().content;
  std::string last;
  forEachStage(stages, "pretokenizers", [&](const std::string& type, const Json& stage) {
    if (last == "ByteLevel" || last == "Metaspace")
      refuse("the pre_tokenizer {} after {} is not supported", type, last);
    last = type;
    if (type == "Split") {
      // Gemma's splits at the spaces that its normalizer has replaced.
      if (!hasNoSpaces || member(stage.at("pattern"), "String") != " " || isOn(stage, "invert"))
        spec.splits.push_back(parseSplit(stage));
    } else if (type == "Digits") {
      spec.splits.push_back({isOn(stage, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)"});
    } else if (type == "Metaspace") {
      parseMetaspace(stage, spec);
    } else if (type == "ByteLevel") {
      spec.bpe.space = " ";
      if (isOn(stage, "add_prefix_space", true))
        spec.addsSpace = SpacePrefix::always;
      if (isOn(stage, "use_regex", true))
        spec.lastSplits.push_back({kGpt2Pattern});
    } else {
      refuse("the pre_tokenizer {} is not supported; Split, Digits, Metaspace and ByteLevel are",
             type);
    }
  });
  if (spec.splits.size() > kMaxSplits)
    refuse("its pre_tokenizer has {} stages, and the limit is {}", spec.splits.size(), kMaxSplits);
  spec.bpe.byCharacters = last != "ByteLevel";
}

void parsePostProcessor(const Json& stages, TokenizerSpec& spec) {
  forEachStage(stages, "processors", [&](const std::string& type, const Json& stage) {
    if (type == "RobertaProcessing") {
      spec.prefix.push_back(idOf(stage.at("cls").at(1)));
      spec.suffix.push_back(idOf(stage.at("sep").at(1)));
    } else if (type == "TemplateProcessing") {
      std::vector<int32_t>* side = &spec.prefix;
      for (const Json& item : stage.at("single")) {
        if (item.contains("Sequence")) {
          side = &spec.suffix;
          continue;
        }
        const std::string& name = textOf(item.at("SpecialToken").at("id"));
        for (const Json& id : stage.at("special_tokens").at(name).at("ids"))
          side->push_back(idOf(id));
      }
    } else if (type != "ByteLevel") {
      refuse("the post_processor {} is not supported", type);
    }
  });
}

TokenizerSpec parse(const Json& root, const Metadata& files) {
  if (!root.contains("model"))
    refuse("it has no \"model\", so it is not a tokenizer.json");
  TokenizerSpec spec;
  const Json& model = root.at("model");
  checkModel(model);
  parseNormalizer(member(root, "normalizer"), spec);
  parsePreTokenizer(member(root, "pre_tokenizer"), spec);
  Ids ids;
  parseModel(model, ids, spec.bpe);
  if (spec.bpe.byCharacters && spec.bpe.space == " " && spec.bpe.fallback.empty())
    refuse("its pre_tokenizer has no ByteLevel and no Metaspace, and its model no byte_fallback");
  Numbering numbering(ids);
  spec.added = numbering.add(member(root, "added_tokens"));
  spec.configured = numbering.add(configuredTokens(files));
  for (const auto* list : {&spec.added, &spec.configured}) {
    for (const AddedToken& token : *list) {
      if (numbering.isSpecial(token))
        spec.special.push_back(token.id);
    }
  }
  parsePostProcessor(member(root, "post_processor"), spec);
  return spec;
}

} // namespace

TokenizerSpec parseTokenizer(const Metadata& files) {
  try {
    return parse(parseJson(files.at(kTokenizerName)), files);
  } catch (const Json::exception& error) {
    refuse("{}", reasonOf(error));
  }
}

} // namespace ingot
