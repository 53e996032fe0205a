#include "runtime/base/file.h"
#include "runtime/base/refuse.h"
#include "runtime/base/warn.h"
#include "training/data/held_out.h"
#include "training/data/split_order.h"

#include <fmt/format.h>
#include <ingot/model_metadata.h>
#include <ingot/open_data.h>
#include <ingot/state_dict.h>
#include <ingot/token_file.h>

#include <algorithm>
#include <map>
#include <numeric>

namespace ingot {

namespace {

constexpr double kDefaultValFraction = 0.1;
/// So many tokens give a loss to about three digits, and so many samples to two.
constexpr int64_t kMaxDefaultValTokens = 1 << 20;
constexpr int64_t kMaxDefaultValSamples = 10'000;

bool isTensorFile(const std::filesystem::path& path) {
  std::error_code unreadable;
  return !std::filesystem::is_directory(path, unreadable) && kindOfData(path) == DataKind::tensors;
}

/// Returns false for text. Throws an InputError for files that the model cannot read.
bool holdTensors(const Files& files, const ModelInputs& inputs) {
  const auto other = std::ranges::find_if_not(files.paths, isTensorFile);
  if (other == files.paths.end())
    return true;
  if (!inputs.text) {
    std::vector<std::string_view> names;
    for (const TensorInfo& input : inputs.tensors) {
      if (input.name != kSampleWeights)
        names.push_back(input.name);
    }
    std::ranges::sort(names);
    refuse("the model reads no text, and '{}' is not a .safetensors file; "
           "give one with the tensors '{}', or --data random",
           other->string(), fmt::to_string(fmt::join(names, "', '")));
  }
  if (std::ranges::any_of(files.paths, isTensorFile))
    refuse("'{}' does not mix with .safetensors files; give one kind", other->string());
  checkReadable(files, inputs.text->tokenizerFault);
  return false;
}

TensorData openTensors(const Files& files, const ModelInputs& inputs, TensorOptions options = {}) {
  options.labels = inputs.text ? "labels" : "";
  options.labelsMayEqualIds = inputs.isImported;
  return {files, inputs.tensors, options};
}

void describe(const TextCounts& counts, const Files& files, const TextInputs& text) {
  const std::string name = fmt::format("'{}'{}", files.paths.front().string(),
                                       files.paths.size() > 1 ? " and the others" : "");
  if (counts.documents > 0)
    note("{}: {} tokens in {} {}{}", name, counts.tokens, counts.documents,
         counts.chats == counts.documents ? "chats" : "documents",
         text.shape.documents ? ""
                              : ", which share no rows; a program with --documents packs them");
  else if (text.tokenizer)
    note("{}: {} tokens", name, counts.tokens);
  for (const auto& [count, fate] : {std::pair{counts.cutPrompts, "lose the start of their prompt"},
                                    {counts.cutChats, "lose their end"},
                                    {counts.skippedChats, "are left out"}}) {
    if (count > 0)
      note("{} of them are longer than a sequence of {}, and {}", count, text.shape.seq, fate);
  }
  if (counts.cachedTokens > 0)
    note("{} of the tokens came from the cache", counts.cachedTokens);
}

void describeMixture(const TextData& data, const DataOptions& options) {
  const double total = std::reduce(options.weights.begin(), options.weights.end());
  const std::vector<int64_t> rows = data.rowsBySource();
  for (size_t i = 0; i < options.weights.size(); ++i) {
    const double share = options.weights[i] / total;
    note("'{}' gives {:.3g}% of the rows, which is {:.3g} passes over its {} in an epoch",
         options.files[i].string(), 100 * share,
         share * static_cast<double>(data.rows()) / static_cast<double>(rows[i]), rows[i]);
  }
}

TextData openTextFor(const Files& files, const TextInputs& text, const DataOptions& given,
                     TextOptions options = {}) {
  options.vocabulary = text.vocabulary;
  options.tokenizer = text.tokenizer ? &*text.tokenizer : nullptr;
  options.idBytes = given.idBytes;
  options.tokenizing = given.tokenizing;
  options.overlong = given.overlong;
  TextData data(files, text.shape, options);
  describe(data.counts(), files, text);
  if (!text.tokenizerFault.empty() && !data.madeBy())
    refuse("{}, and '{}' holds bytes; make it again with a --tokenizer", text.tokenizerFault,
           files.paths.front().string());
  return data;
}

void checkSameTokens(const Files& training, const Files& validation, const TextInputs& text) {
  const auto holdIds = [](const Files& files) {
    const DataKind kind = kindOfData(listDataFiles(files).front());
    return kind == DataKind::tokens || kind == DataKind::tensors;
  };
  if (holdIds(training) != holdIds(validation) && !text.tokenizer && text.vocabulary > kByteValues)
    refuse("of --data and --val-data one is a token file, and the other would be read as "
           "bytes; give the --tokenizer that made the token file");
}

std::unique_ptr<Data> randomData(const ModelInputs& inputs, uint64_t seed) {
  if (inputs.text)
    return std::make_unique<RandomTokens>(inputs.text->shape, inputs.text->vocabulary, seed);
  InputRanges ranges = inputs.ranges;
  for (const TensorInfo& input : inputs.tensors) {
    // Most such inputs are masks or lengths.
    if (inputs.isImported && input.dtype == i32 &&
        ranges.emplace(input.name, InputRange{1, 2}).second)
      note("random data gives '{}' only ones, since nothing says what it may hold", input.name);
  }
  return std::make_unique<RandomData>(inputs.tensors, ranges, seed);
}

std::unique_ptr<Data> inOrder(const Files& files, const ModelInputs& inputs,
                              const DataOptions& options) {
  if (holdTensors(files, inputs))
    return std::make_unique<TensorData>(openTensors(files, inputs).inOrder());
  return std::make_unique<TextData>(openTextFor(files, *inputs.text, options).inOrder());
}

/// Whether the model can be validated. Throws an InputError if not, and the options ask for that.
bool checkValidation(const DataOptions& options, const ModelInputs& inputs) {
  if (inputs.noEvaluation.empty())
    return true;
  if (!options.valFiles.empty() || options.valFraction > 0)
    refuse("{} does not apply: {}", options.valFiles.empty() ? "--val-fraction" : "--val-data",
           inputs.noEvaluation);
  if (!options.valFraction && !options.isRandom())
    note("nothing is held out for validation: {}", inputs.noEvaluation);
  return false;
}

} // namespace

bool DataOptions::isRandom() const {
  if (files.empty())
    refuse("--data is missing; give one or more files, or random");
  const bool random = std::ranges::find(files, "random") != files.end();
  if (random && files.size() > 1)
    refuse("--data takes either files or random; a file of that name is ./random");
  return random;
}

bool DataOptions::holdsDocuments() const {
  if (isRandom())
    return false;
  // The sources of a mixture may be of both kinds.
  const auto holds = [](const Files& some) { return ingot::holdsDocuments(some); };
  return weights.empty() ? holds(files) : std::ranges::any_of(files, holds);
}

ModelInputs ModelInputs::of(TextInputs text) {
  const Shape shape = {text.shape.batch, text.shape.seq};
  ModelInputs inputs = {.tensors = {{"ids", i32, shape}, {"labels", i32, shape}}};
  if (text.shape.documents)
    inputs.tensors.push_back({"documents", i32, shape});
  inputs.text = std::move(text);
  return inputs;
}

ModelInputs ModelInputs::tensorsOf(const Program& program) {
  Metadata metadata = program.metadata();
  return {.tensors = program.inputs(),
          .ranges = rangesOf(program),
          .isImported = metadata.contains(kStateDictKey),
          .noEvaluation = metadata[kNoEvaluationKey]};
}

bool readsText(const Program& program) {
  if (program.metadata().contains(kStateDictKey))
    return false;
  std::map<std::string, Shape> shapes;
  for (const TensorInfo& input : program.inputs())
    shapes[input.name] = input.dtype == i32 ? input.shape : Shape();
  shapes.erase("documents");
  return shapes.size() == 2 && shapes["ids"].size() == 2 &&
         elementCount(shapes["ids"]) == elementCount(shapes["labels"]);
}

std::string_view unitOf(const Program& program) {
  return readsText(program) ? "tokens" : "samples";
}

int64_t unitsPerMicroBatch(const Program& program) {
  const std::vector<TensorInfo> inputs = program.inputs();
  if (readsText(program))
    return elementCount(std::ranges::find(inputs, "ids", &TensorInfo::name)->shape);
  return inputs.empty() || inputs.front().shape.empty() ? 1 : inputs.front().shape.front();
}

std::unique_ptr<Data> openInOrder(const DataOptions& options, const ModelInputs& inputs,
                                  uint64_t seed) {
  return options.isRandom() ? randomData(inputs, seed) : inOrder(options.files, inputs, options);
}

std::optional<DataOptions> withLargestLast(DataOptions options) {
  if (options.files.size() < 2 || options.valFraction || !options.valFiles.empty() ||
      !options.weights.empty() || options.isRandom())
    return std::nullopt;
  std::vector<double> sizes;
  for (const std::filesystem::path& source : options.files) {
    sizes.push_back(0);
    for (const std::filesystem::path& file : listDataFiles(source))
      sizes.back() += static_cast<double>(File::openToRead(file).size());
  }
  const double enough = 2 * kDefaultValFraction * std::reduce(sizes.begin(), sizes.end());
  const auto largest = std::ranges::max_element(sizes);
  if (sizes.back() >= enough || *largest < enough)
    return std::nullopt;
  const auto moved = options.files.begin() + (largest - sizes.begin());
  std::rotate(moved, moved + 1, options.files.end());
  return options;
}

RunData openData(const DataOptions& options, const ModelInputs& inputs, uint64_t seed) {
  const std::optional<DataOptions> ordered = withLargestLast(options);
  RunData data = openAsNamed(ordered.value_or(options), inputs, seed);
  if (ordered && data.validation)
    note("the validation split is the end of '{}', so that all of the small '{}' is learnt",
         ordered->files.back().string(), options.files.back().string());
  return data;
}

RunData openAsNamed(const DataOptions& options, const ModelInputs& inputs, uint64_t seed) {
  const Files files = options.files;
  const bool isRandom = options.isRandom();
  const bool areTensors = !isRandom && holdTensors(files, inputs);
  if (!options.weights.empty() && (isRandom || areTensors))
    refuse("--data-weights mixes text, records and token files, but not {}",
           isRandom ? "random data" : "tensors");
  if (options.epochs && isRandom)
    refuse("--epochs needs data that ends, and random data does not; give --steps");
  if (options.epochs && !std::isgreater(*options.epochs, 0))
    refuse("--epochs must be above 0");
  RunData data;
  const auto countBatches = [&](int64_t samples, int64_t batch) {
    if (options.epochs)
      data.batches = (samplesInEpochs(*options.epochs, samples) + batch - 1) / batch;
  };
  const bool canValidate = checkValidation(options, inputs);
  if (!options.valFiles.empty()) {
    if (!isRandom && inputs.text)
      checkSameTokens(files, options.valFiles, *inputs.text);
    data.validation = inOrder(options.valFiles, inputs, options);
  }

  const double share =
      data.validation || !canValidate ? 0 : options.valFraction.value_or(kDefaultValFraction);
  if (isRandom) {
    data.training = randomData(inputs, seed);
  } else if (areTensors) {
    const TensorData samples =
        openTensors(files, inputs,
                    {.seed = seed,
                     .heldOut = share,
                     .maxHeldOut = options.valFraction ? 0 : kMaxDefaultValSamples,
                     .mayHoldOutNone = !options.valFraction});
    data.training = std::make_unique<TensorData>(samples);
    countBatches(samples.samples(), samples.batch());
    if (samples.holdsOut())
      data.validation = std::make_unique<TensorData>(samples.heldOut());
    else if (share > 0)
      note("nothing is held out for validation: a tenth of the {} samples is less than a batch",
           samples.samples());
  } else {
    const int64_t most = std::max(kMaxDefaultValTokens, inputs.text->shape.seq + 1);
    const TextData text = openTextFor(files, *inputs.text, options,
                                      {.seed = seed,
                                       .heldOut = share,
                                       .maxHeldOut = options.valFraction ? 0 : most,
                                       .weights = options.weights,
                                       .epochs = options.epochs.value_or(0)});
    if (const int64_t held = text.counts().heldOutDocuments; held > 0)
      note("the last {} {}are held out for validation; --val-fraction 0 trains on them too{}", held,
           options.weights.empty() ? "" : "of all sources together ",
           files.paths.size() > 1 && options.weights.empty()
               ? ", and --data-weights holds out a part of each file"
               : "");
    describeMixture(text, options);
    countBatches(text.rows(), inputs.text->shape.batch);
    data.training = std::make_unique<TextData>(text);
    if (share > 0)
      data.validation = std::make_unique<TextData>(text.heldOut());
  }
  return data;
}

} // namespace ingot
