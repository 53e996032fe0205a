// What `--data` and `--val-data` name, opened for the inputs of a model.
#pragma once

#include <ingot/tensor_data.h>
#include <ingot/token_ids.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

struct DataOptions {
  /// Files and folders, or the one word "random".
  std::vector<std::filesystem::path> files = {};
  /// Validation data, in place of the tail of `files`.
  std::vector<std::filesystem::path> valFiles = {};
  /// The share of `files` to hold out. Default: 0.1, and less of large data.
  std::optional<double> valFraction = {};
  /// These are as in TextOptions. The weights are those of `files`.
  int idBytes = 0;
  TokenizeOptions tokenizing = {};
  Overlong overlong = Overlong::refuse;
  std::vector<double> weights = {};
  /// The passes over `files` that a Run makes, in place of a number of steps.
  std::optional<double> epochs = {};

  /// Throws an InputError if there are no files.
  bool isRandom() const;
  bool holdsDocuments() const;
};

struct TextInputs {
  TokenShape shape;
  int64_t vocabulary = 0;
  MaybeTokenizer tokenizer;
  /// See `kTokenizerFaultKey`.
  std::string tokenizerFault;
};

struct ModelInputs {
  static ModelInputs of(TextInputs text);
  /// Those of a program that reads no text.
  static ModelInputs tensorsOf(const Program& program);

  std::vector<TensorInfo> tensors;
  InputRanges ranges = {};
  /// Only a language model reads text.
  std::optional<TextInputs> text = {};
  /// Of a PyTorch module, whose inputs' names say nothing of their meaning.
  bool isImported = false;
  /// Why the model can have no validation split, if it cannot. See `kNoEvaluationKey`.
  std::string noEvaluation = {};
};

/// Whether any program has a language model's inputs, and no others. No imported module has.
bool readsText(const Program& program);
/// What the program's data counts: "tokens" or "samples".
std::string_view unitOf(const Program& program);
/// How many of those a micro-batch holds, padding included.
int64_t unitsPerMicroBatch(const Program& program);

/// All of `options.files` in order, for evaluation. The seed is for random data.
std::unique_ptr<Data> openInOrder(const DataOptions& options, const ModelInputs& inputs,
                                  uint64_t seed = 0);

struct RunData {
  std::unique_ptr<Data> training;
  /// Null without a validation split.
  std::unique_ptr<Data> validation;
  /// The micro-batches that `DataOptions::epochs` come to.
  std::optional<int64_t> batches;
};
/// Shuffled training data, and the validation split in order.
RunData openData(const DataOptions& options, const ModelInputs& inputs, uint64_t seed = 0);

} // namespace ingot
