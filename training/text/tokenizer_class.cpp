#include "training/text/tokenizer_class.h"

#include "runtime/base/json.h"
#include "training/text/tokenizer_files.h"

namespace ingot {

namespace {

using Json = nlohmann::json;

constexpr const char* kSpace = "\u2581";

Json replacement(const char* from, const char* to) {
  return {{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
}

Json decoder(bool stripsSpace) {
  Json stages = {replacement(kSpace, " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}};
  if (stripsSpace)
    stages.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  return {{"type", "Sequence"}, {"decoders", stages}};
}

Json llamaStages(const TokenizerSpec& spec, const Json& settings) {
  SpacePrefix prefix =
      member(settings, "legacy") == true ? SpacePrefix::always : SpacePrefix::first;
  if (member(settings, "add_prefix_space") == false)
    prefix = SpacePrefix::never;
  if (spec.normalizers.empty() && spec.marksSpaces && spec.addsSpace == prefix &&
      spec.splits.empty() && spec.lastSplits.empty())
    return nullptr;
  constexpr const char* kSchemes[] = {"never", "always", "first"};
  return {{"normalizer", nullptr},
          {"pre_tokenizer",
           {{"type", "Metaspace"},
            {"replacement", kSpace},
            {"prepend_scheme", kSchemes[static_cast<int>(prefix)]},
            {"split", false}}},
          {"decoder", decoder(prefix != SpacePrefix::never)}};
}

Json gemmaStages(const TokenizerSpec& spec) {
  if (spec.normalizers.size() == 1 && spec.normalizers.front().pattern == " " &&
      !spec.marksSpaces && spec.splits.empty())
    return nullptr;
  return {{"normalizer", replacement(" ", kSpace)},
          {"pre_tokenizer", nullptr},
          {"decoder", decoder(/*stripsSpace=*/false)}};
}

} // namespace

Json stagesOfClass(const TokenizerSpec& spec, const Metadata& files, std::string_view modelType) {
  // These classes would ruin a byte-level vocabulary, whose model was not trained so.
  if (!spec.bpe.byCharacters)
    return nullptr;
  const Json settings = objectIn(files, kTokenizerConfigName);
  const Json& name = member(settings, "tokenizer_class");
  // For these models, transformers distrusts the named class and takes tokenizer.json as it is.
  if (modelType == "mistral" || modelType == "mixtral" || modelType == "phi3")
    return nullptr;
  if (name == "LlamaTokenizer" || name == "LlamaTokenizerFast")
    return llamaStages(spec, settings);
  if (name == "GemmaTokenizer" || name == "GemmaTokenizerFast" ||
      (name.is_null() && modelType.starts_with("gemma")))
    return gemmaStages(spec);
  return nullptr;
}

Metadata withStages(Metadata files, const Json& stages) {
  Json root = objectIn(files, kTokenizerName);
  root.update(stages);
  files[kTokenizerName] = root.dump();
  return files;
}

} // namespace ingot
