#include "training/run/origin.h"

#include "runtime/base/output.h"
#include "runtime/base/refuse.h"
#include "training/chat/template_files.h"

#include <ingot/inspect.h>
#include <ingot/model_metadata.h>
#include <ingot/state_dict.h>

#include <algorithm>

namespace ingot {

namespace {

namespace fs = std::filesystem;

/// Release 0.1 did not record whether a model without a tokenizer learnt bytes or a token file's
/// ids. A vocabulary that is no larger than the bytes settles the question.
bool mayHaveLearntIds(const CheckpointInfo& checkpoint, const Metadata& origin) {
  const std::optional<Pretrained> model = modelIn(origin);
  return model && model->settings.contains("vocab") &&
         std::strtoll(model->settings.at("vocab").c_str(), nullptr, 10) > kByteValues &&
         !checkpoint.metadata.contains(kFirstWeightsKey) && !origin.contains("run.precision") &&
         !origin.contains("tokenizer.json");
}

/// The number of tokens that a language model's index checks allow.
int64_t vocabularyOf(const Program& program) {
  int64_t vocabulary = INT32_MAX;
  for (const auto& [input, limit] : inspect(program).indexLimits) {
    if (input != "documents")
      vocabulary = std::min(vocabulary, limit);
  }
  return vocabulary;
}

} // namespace

Metadata originOf(const CheckpointInfo& checkpoint) {
  Metadata origin = checkpoint.programMetadata;
  for (const auto& [key, value] : checkpoint.metadata) {
    if (key.starts_with("tokenizer") || key == kTokenizerFaultKey)
      origin[key] = value;
  }
  return origin;
}

void checkNotDiverged(const std::string& weights) {
  std::error_code unknown;
  if (fs::is_regular_file(weights, unknown) || isArchive(weights) || isPretrainedFolder(weights))
    return;
  const fs::path checkpoint = describeCheckpoint(weights).path;
  const bool isRun = !isSameFile(checkpoint, weights);
  const KeptCheckpoints kept = keptCheckpoints(isRun ? fs::path(weights) : folderOf(weights));
  const fs::path name = isRun ? checkpoint.filename() : fs::canonical(weights).filename();
  // Checkpoints' names sort by their steps.
  if (name > kept.lastSound.filename() && name <= kept.lastDiverged.filename())
    refuse("'{}' has diverged, and gives a loss that is not finite; {}", checkpoint.c_str(),
           kept.lastSound.empty()
               ? "train again at a lower --lr"
               : fmt::format("the last sound one is '{}'", kept.lastSound.c_str()));
}

Metadata metadataOfWeights(const std::string& path, const std::string& base) {
  std::error_code unknown;
  if (path.empty() || fs::is_regular_file(path, unknown) || isArchive(path))
    return {};
  if (isAdapterFolder(path))
    return metadataOfAdapter(path, baseOfAdapter(path, base));
  if (isPretrainedFolder(path))
    return metadataOfFolder(path, /*hasWeights=*/true);
  const CheckpointInfo checkpoint = describeCheckpoint(path);
  // A run's folder stands for its newest checkpoint, which may be of no use.
  if (!isSameFile(checkpoint.path, path))
    checkNotDiverged(path);
  Metadata origin = originOf(checkpoint);
  if (mayHaveLearntIds(checkpoint, origin))
    origin.emplace(kTokenizerFaultKey, "the checkpoint does not say whether it learnt a token "
                                       "file's ids, or bytes (then add --tokenizer bytes)");
  return origin;
}

ModelInputs inputsOf(const Program& program, const RunOptions& options, const Metadata& origin) {
  const Metadata metadata = program.metadata();
  const bool hasWeights = !options.weights.empty() || !origin.empty();
  if (!hasWeights && metadata.contains(kStateDictKey))
    refuse("the program holds no weights; add --weights {}, a checkpoint or a state dict",
           metadata.contains(kNeedsWeightsKey) ? fmt::format("'{}'", metadata.at(kNeedsWeightsKey))
                                               : "with the module's .pt2 archive");
  if (!hasWeights && metadata.contains(kNeedsWeightsKey))
    refuse("the program holds no weights; add --weights '{}', or compile it with --from-scratch",
           metadata.at(kNeedsWeightsKey));
  if (!options.weights.empty() && isPretrainedFolder(options.weights) && modelIn(origin))
    checkFolderFits(origin, metadata);
  if (!readsText(program)) {
    if (!options.tokenizer.empty())
      refuse("--tokenizer needs a model that continues text, which this program does not");
    return ModelInputs::tensorsOf(program);
  }
  const int64_t vocabulary = vocabularyOf(program);
  MaybeTokenizer tokenizer =
      reconcile(loadTokenizer(options.tokenizer), Tokenizer::storedIn(metadata), "the program");
  tokenizer = reconcile(tokenizer, Tokenizer::storedIn(origin), "the checkpoint");
  if (!options.tokenizer.empty())
    tokenizer = chat::keepingTemplateOf(metadata, chat::keepingTemplateOf(origin, tokenizer));
  tokenizer = options.withChatTemplate(tokenizer);
  checkFitsWeights(tokenizer, origin, vocabulary);
  const std::string fault = tokenizerFaultIn(origin.empty() ? metadata : origin);
  return ModelInputs::of({program, vocabulary, tokenizer, tokenizer ? "" : fault});
}

} // namespace ingot
