#include "runtime/base/refuse.h"

#include <ingot/tensor_data.h>
#include <ingot/token_file.h>
#include <ingot/token_ids.h>

#include <utility>

namespace ingot {

namespace {

/// The key of a tokenizer's fingerprint, as `Tokenizer::storeIn` writes it.
constexpr const char* kMadeByKey = "tokenizer";

Metadata idsOf(const Data& data) {
  const auto* text = dynamic_cast<const TextData*>(&data);
  if (text ? !text->madeBy() : !dynamic_cast<const TensorData*>(&data))
    return {};
  Metadata ids = {{kTokenizerFaultKey, "the model is trained on ids without their tokenizer"}};
  if (text && text->madeBy() != 0)
    ids[kMadeByKey] = fmt::format("{:016x}", *text->madeBy());
  return ids;
}

void checkSameIds(const Metadata& one, const Metadata& other, const char* refusal) {
  if (one.contains(kMadeByKey) && other.contains(kMadeByKey) &&
      one.at(kMadeByKey) != other.at(kMadeByKey))
    throw InputError(refusal);
}

} // namespace

MaybeTokenizer loadTokenizer(const std::string& path) {
  return path.empty() ? std::nullopt : MaybeTokenizer(Tokenizer::load(path));
}

MaybeTokenizer reconcile(MaybeTokenizer chosen, MaybeTokenizer stored, std::string_view owner) {
  if (!chosen || !stored)
    return chosen ? std::move(chosen) : std::move(stored);
  if (chosen->isBare())
    std::swap(chosen, stored);
  if (chosen->fingerprint(stored->vocabulary() - 1) != stored->fingerprint())
    refuse("{} has another tokenizer, and the ids would mean other text; "
           "leave out --tokenizer, or give the same one",
           owner);
  return chosen;
}

void checkFitsWeights(const MaybeTokenizer& tokenizer, const Metadata& origin, int64_t vocabulary) {
  if (!tokenizer || origin.empty() || origin.contains("tokenizer.json"))
    return;
  checkSameIds(origin, {{kMadeByKey, fmt::format("{:016x}", tokenizer->fingerprint(0))}},
               "the weights were trained on the ids of another tokenizer; give that one");
  const bool learntBytes = vocabulary == kByteValues && tokenizerFaultIn(origin).empty();
  if (learntBytes && tokenizer->vocabulary() > vocabulary)
    refuse("the tokenizer has {} tokens, but the weights were trained on "
           "bytes; leave out --tokenizer",
           tokenizer->vocabulary());
}

Metadata checkIds(const Metadata& origin, const Data& data, const Data* validation) {
  Metadata ids = idsOf(data);
  checkSameIds(origin, ids,
               "the data was made with another tokenizer than what the weights were trained on; "
               "make it again with the weights' tokenizer");
  if (validation)
    checkSameIds(
        ids, idsOf(*validation),
        "--data and --val-data were made with different tokenizers; make them again with the same");
  return ids;
}

std::string tokenizerFaultIn(const Metadata& metadata) {
  const auto found = metadata.find(kTokenizerFaultKey);
  return found == metadata.end() ? "" : found->second;
}

void checkReadable(const Files& files, std::string_view fault) {
  if (fault.empty())
    return;
  for (const std::filesystem::path& file : listDataFiles(files)) {
    if (kindOfData(file) != DataKind::tokens)
      refuse("{}; to read '{}', give a --tokenizer, or make it a token file", fault, file.string());
  }
}

} // namespace ingot
