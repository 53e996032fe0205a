// The commands of `ingot` that work on a model of the zoo or a `.pt2` archive. Each takes the flags
// as a ModelChoice and RunOptions, and all ranks call it together.
//
//     models::ModelRun run({.name = "gpt2"}, {.data = {{"corpus.txt"}}, .out = "run"});
//     Trainer trainer = run.start();
//     run.train(trainer);
//     std::string text = models::generate({}, {.weights = "run", .prompt = "Once upon"});
#pragma once

#include <ingot/chat.h>
#include <ingot/models/zoo.h>
#include <ingot/run.h>

namespace ingot::models {

/// `ingot train`: a Run that chooses its model to fit the checkpoint or the weights, and compiles
/// it.
class ModelRun : public Run {
public:
  /// For a model of the zoo it opens the data too, so all that can be refused without compiling is
  /// refused here.
  ModelRun(const ModelChoice& choice, RunOptions given);

  /// Throws an InputError for an archive.
  const ZooModel& model() const;
  /// Compiles the training step, and calls `Run::start`.
  Trainer start();
  /// The prompt and its continuation by the trained weights, as `RunOptions::sample` asks.
  std::string sample(Trainer& trainer);

private:
  void chooseFromZoo(const ModelChoice& choice);

  /// Only one of these two is set.
  std::optional<ZooModel> model_;
  std::optional<ModelChoice> archive_;
  CompileOptions compile_;
};

/// `ingot compile` and `ingot plan`: the model's training step, for any machine. The
/// program carries the tokenizer, and the options that are defaults for `ingot-run`.
Program compileAhead(const ModelChoice& choice, const RunOptions& options);

struct EvaluationResult : Validation {
  /// What `tokens` counts: "tokens" or "samples".
  std::string_view unit;
  /// A language model's sequence length, by default its whole context.
  std::optional<int64_t> window;
};
/// `ingot eval`: the mean loss of the weights on all of `options.data`.
EvaluationResult evaluate(const ModelChoice& choice, RunOptions options);

/// `ingot generate`: the prompt and its continuation, or with `options.chat` the reply alone.
std::string generate(const ModelChoice& choice, RunOptions options);

/// `ingot chat`: a Chat with the weights of a model, on one rank. Its context is `choice.seq`, by
/// default the model's own up to 4096 tokens.
class ModelChat {
public:
  ModelChat(const ModelChoice& choice, RunOptions options);
  ModelChat(const ModelChat&) = delete;
  ModelChat& operator=(const ModelChat&) = delete;

  Chat& chat() { return *chat_; }
  int64_t context() const { return decoder_->context(); }

private:
  std::optional<Trainer> sampler_;
  std::optional<Decoder> decoder_;
  std::optional<Chat> chat_;
};

/// `ingot export`: writes `options.weights` as a Hugging Face folder, or with `adapter` as a PEFT
/// folder. A PyTorch module's become a state dict, and `folder` may then be a .safetensors file.
/// Call it on one rank only.
void exportModel(const ModelChoice& choice, RunOptions options, const std::filesystem::path& folder,
                 DType dtype = f32, bool adapter = false);

/// The tokenizer with which `ingot tokenize` reads `options.data`. Nothing means bytes.
MaybeTokenizer tokenizerFor(const ModelChoice& choice, const RunOptions& options);
/// One of the rows that `ingot tokenize --show` prints.
TokenShape rowShapeFor(const ModelChoice& choice, const RunOptions& options);

} // namespace ingot::models
