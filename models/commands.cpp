#include "models/imported.h"
#include "models/optimizer_choice.h"
#include "models/sampling.h"
#include "runtime/base/file.h"
#include "runtime/base/refuse.h"
#include "runtime/base/warn.h"
#include "training/chat/template_files.h"

#include <ingot/compile.h>
#include <ingot/debug.h>
#include <ingot/machine.h>
#include <ingot/models/commands.h>
#include <ingot/state_dict.h>
#include <ingot/token_file.h>

#include <algorithm>
#include <chrono>

namespace ingot::models {

namespace {

constexpr int64_t kDefaultTokens = 256;
constexpr int64_t kDefaultReplyTokens = 1024;

ZooModel choose(ModelChoice choice, const RunOptions& options, const Metadata& origin) {
  if (choice.tokenizer.empty())
    choice.tokenizer = options.tokenizer;
  // `model` then refuses it for what it is.
  if (choice.name.empty() && isArchive(options.weights))
    choice.name = options.weights;
  ZooModel model = choice.model(origin);
  model.tokenizer = options.withChatTemplate(model.tokenizer);
  return model;
}

/// For each frozen weight.
double leastFrozenBytes(const CompileOptions& options) {
  if (options.frozen == Frozen::nf4)
    return 0.5;
  const bool isHalf =
      options.frozen == Frozen::asRead ? options.precision != f32 : options.frozen != Frozen::f32;
  return isHalf ? sizeof(uint16_t) : sizeof(float);
}

/// Refuses a model that is plainly too large to train here, or a device that is not there, before
/// time goes into compiling.
void checkModelFits(const ZooModel& model, const CompileOptions& options, const RunOptions& run) {
  const double frozenBytes = leastFrozenBytes(options);
  const double bytesPerParameter =
      model.lora || options.forwardOnly ? frozenBytes : tensorsPerWeight(run) * sizeof(float);
  const auto [parameters, savedBytes] = model.size();
  const double activationBytes = options.forwardOnly ? 0 : savedBytes;
  const std::string batch = model.isLanguageModel()
                                ? fmt::format("{} tokens", model.shape().batch * model.shape().seq)
                                : fmt::format("{} samples", model.setting("batch"));

  // No layout does better than equal shares.
  const double least =
      ((parameters * bytesPerParameter) + activationBytes) / options.sharding.ranks;
  const auto bytes = static_cast<uint64_t>(std::min(least, 0x1p63));
  const bool isOnGpu = options.device == DeviceKind::cuda;
  uint64_t available = isOnGpu ? availableGpuMemory() : availableMemory();
  const auto [optimizer, gradients, weights, activations] = options.offload;
  const bool offloads =
      isOnGpu && (optimizer || gradients || weights || activations || options.memoryBudget > 0);
  if (offloads)
    available += availableMemory();
  const char* const ofGpu = offloads ? "GPU and host memory" : "GPU memory";
  if (bytes > available)
    refuse("the model needs at least {} of {} for {:.0f} parameters and "
           "{} a batch, but only {} is available; use a smaller "
           "model, batch or sequence length",
           formatBytes(bytes), isOnGpu ? ofGpu : "memory", parameters, batch,
           formatBytes(available));
}

void freezeWeights(Graph& graph) {
  for (const std::string& path : graph.parameterPaths()) {
    if (path.ends_with("/weight"))
      graph.freeze(path);
  }
}

Program compileTraining(ZooModel model, CompileOptions options, const Optimizer& optimizer,
                        const StepOptions& step = {}) {
  Graph graph;
  const Task task = model.declare(graph);
  if (model.lora)
    freezeAllButAdapters(graph);
  // The step that an evaluation leaves out must not keep the matrices from being quantised.
  if (!model.lora && options.forwardOnly && options.frozen == Frozen::nf4)
    freezeWeights(graph);
  graph.minimize(task.loss, optimizer, step);
  // A run stores the tokenizer in its checkpoints, and only `compileAhead` in the program.
  model.tokenizer.reset();
  options.metadata.merge(model.metadata());
  // A language model's input ranges follow from its index checks.
  if (!model.isLanguageModel())
    storeRanges(task.ranges, options.metadata);
  return compile(graph, options);
}

/// Settles the folder under a PEFT adapter.
void chooseBase(const ModelChoice& choice, RunOptions& options) {
  if (options.base.empty())
    options.base = choice.baseOf(options.weights);
}

/// The metadata of the weights of a command that trains nothing, which it leaves in `options`.
Metadata chooseWeights(const ModelChoice& choice, RunOptions& options) {
  options.weights = choice.trainedWeights(options.weights);
  chooseBase(choice, options);
  return metadataOfWeights(options.weights, options.base);
}

RunOptions withWeightsOf(const ModelChoice& choice, RunOptions options) {
  together(
      [&] {
        options.weights = choice.weights(options.weights);
        chooseBase(choice, options);
      },
      options.trainer.timeoutSeconds);
  return options;
}

/// The inputs of an archive's program are known only after compiling, which a mistyped name of a
/// file should not wait for.
void checkDataIsThere(const DataOptions& data) {
  if (data.isRandom())
    return;
  for (const std::filesystem::path& file : data.files)
    File::openToRead(file);
}

std::unique_ptr<Data> openToEvaluate(const RunOptions& options, const ModelInputs& inputs) {
  if (options.data.isRandom() && options.train.evalBatches == 0)
    refuse("random data never ends; say how much to evaluate with --eval-batches");
  return openInOrder(options.dataHere(), inputs, options.trainer.seed);
}

/// For a trainer that saves nothing.
TrainerOptions readOnly(TrainerOptions options) {
  options.keepOriginals = false;
  return options;
}

/// By default the whole context, whatever the model was trained on, so that a fine-tuned model's
/// loss compares with its base's.
int64_t chooseWindow(ZooModel& model, const ModelChoice& choice) {
  if (!choice.seq) {
    const TokenShape trained = model.shape();
    model.window.reset();
    if (!choice.batch)
      model.set("batch", std::to_string(std::max<int64_t>(
                             trained.batch * trained.seq / model.shape().seq, 1)));
  }
  return model.shape().seq;
}

/// The model of `options.weights`, and those in the program that `compileFor` makes of the model
/// and of the context that `--seq` asks for.
std::pair<ZooModel, Trainer>
loadSampler(const ModelChoice& choice, RunOptions& options,
            const std::function<Program(const ZooModel&, std::optional<int64_t>)>& compileFor) {
  if (options.sample.tokens == 0)
    options.sample.tokens = options.chat ? kDefaultReplyTokens : kDefaultTokens;
  std::optional<Program> program;
  std::optional<ZooModel> model;
  together(
      [&] {
        Metadata origin = chooseWeights(choice, options);
        if (options.weights.empty())
          refuse("--weights is missing; name a checkpoint, the --out of a run, or a Hugging Face "
                 "folder");
        model = choose(choice, options, origin);
        model->needText(options.chat ? "a chat" : "generate");
        // A run's configuration holds the --seq that it was trained with, which is no limit here.
        const std::optional<ZooModel> trained = ZooModel::storedIn(origin);
        const auto context =
            trained && choice.seq == trained->shape().seq ? std::nullopt : choice.seq;
        // A run's fp32 region may lie in what only training computes, so all is then fp32.
        if (options.compile.fp32.empty() && origin.erase("run.fp32") > 0)
          origin["run.precision"] = "f32";
        options.inherit(origin, Recorded::withModel);
        program = compileFor(*model, context);
      },
      options.trainer.timeoutSeconds);
  Trainer sampler(program.value(), readOnly(options.trainer));
  sampler.loadWeights(options.weights, {.averaged = options.averaged, .base = options.base});
  return {std::move(model.value()), std::move(sampler)};
}

} // namespace

ModelRun::ModelRun(const ModelChoice& choice, RunOptions given)
    : Run(withWeightsOf(choice, std::move(given))) {
  RunOptions& run = options();
  together(
      [&] {
        if (!choosesArchive(choice, run, origin()))
          return;
        archive_ = chooseArchive(choice, run, origin());
        compile_ = run.compileHere();
        checkDataIsThere(run.data);
      },
      run.trainer.timeoutSeconds);
  if (!archive_)
    chooseFromZoo(choice);
  if (run.title.empty())
    run.title = archive_ ? archive_->name : model_->name;
  if (!run.explainFault)
    run.explainFault = [](const Replay& step) { return toString(blame(step)); };
}

void ModelRun::chooseFromZoo(const ModelChoice& choice) {
  RunOptions& run = options();
  together(
      [&] {
        model_ = choose(choice, run, origin());
        checkSampling(*model_, run);
        compile_ = run.compileHere();
        if (compile_.frozen == Frozen::nf4 && !model_->lora)
          refuse("--frozen nf4 needs --lora RANK: without adapters no weight is frozen");
        checkModelFits(*model_, compile_, run);
        model_->packsDocuments |= model_->isLanguageModel() && run.data.holdsDocuments();
      },
      run.trainer.timeoutSeconds);
  open(model_->inputs());
  // Only the data tells whether a model without a tokenizer learns bytes.
  model_->tokenizerFault = tokenizerFault();
  together([&] { checkSampling(*model_, run); }, run.trainer.timeoutSeconds);
}

const ZooModel& ModelRun::model() const {
  if (!model_)
    refuse("'{}' is a PyTorch module, and no model of the zoo", archive_->name);
  return *model_;
}

Trainer ModelRun::start() {
  const auto begin = std::chrono::steady_clock::now();
  std::optional<Program> program;
  together(
      [&] {
        const Optimizer optimizer = optimizerFor(options());
        program = archive_ ? compileArchive(*archive_, compile_, optimizer)
                           : compileTraining(*model_, compile_, optimizer);
      },
      options().trainer.timeoutSeconds);
  const std::chrono::duration<double> compileTime = std::chrono::steady_clock::now() - begin;
  releaseCompilerMemory();
  Trainer trainer = Run::start(program.value());
  note("{}: compiled in {:.1f} s", archive_ ? archive_->name : model_->name, compileTime.count());
  return trainer;
}

std::string ModelRun::sample(Trainer& trainer) {
  // The options that shape a training step's plan do not apply, and an fp32 region may lie in what
  // only training computes.
  const CompileOptions plain = {.precision = compile_.fp32.empty() ? compile_.precision : f32,
                                .device = compile_.device,
                                .arch = compile_.arch,
                                .fusion = compile_.fusion,
                                .frozen = model().lora ? compile_.frozen : Frozen::asRead,
                                .cudnn = compile_.cudnn};
  Trainer sampler(compileSampling(*model_, options(), plain),
                  readOnly({.threads = options().trainer.threads}));
  const auto copy = [&] { sampler.copyParameters(trainer); };
  options().averaged ? trainer.withAveragedWeights(copy) : copy();
  return sampleText(sampler, *model_, options());
}

Program compileAhead(const ModelChoice& choice, const RunOptions& options) {
  CompileOptions compile = options.compileAhead();
  compile.metadata.merge(options.recorded(Recorded::inProgram));
  if (choice.namesArchive()) {
    compile.metadata[kNeedsWeightsKey] = choice.name;
    return compileArchive(chooseArchive(choice, options, {}), compile, optimizerFor(options));
  }
  const ZooModel model = choose(choice, options, {});
  if (model.tokenizer)
    model.tokenizer->storeIn(compile.metadata);
  if (const std::string weights = choice.weights(); !weights.empty())
    compile.metadata[kNeedsWeightsKey] = weights;
  return compileTraining(model, compile, optimizerFor(options));
}

EvaluationResult evaluate(const ModelChoice& choice, RunOptions options) {
  std::unique_ptr<Data> data;
  std::optional<Program> program;
  std::optional<int64_t> window;
  together(
      [&] {
        const Metadata origin = chooseWeights(choice, options);
        if (options.averaged && options.weights.empty())
          refuse("--averaged needs --weights, the checkpoint of a run with --average");
        options.inherit(origin, Recorded::withModel);
        CompileOptions compile = options.compileHere();
        compile.forwardOnly = true;
        if (choosesArchive(choice, options, origin)) {
          const ModelChoice archive = chooseArchive(choice, options, origin);
          checkDataIsThere(options.data);
          program = compileArchive(archive, compile, SGD());
          data = openToEvaluate(options, ModelInputs::tensorsOf(*program));
          return;
        }
        ZooModel model = choose(choice, options, origin);
        if (model.isLanguageModel())
          window = chooseWindow(model, choice);
        checkModelFits(model, compile, options);
        model.packsDocuments |= model.isLanguageModel() && options.data.holdsDocuments();
        data = openToEvaluate(options, model.inputs());
        checkIds(origin, *data);
        // The training graph, so that the loss has the bits of a run's validation. BatchNorm may
        // refuse to train on a single sample, so the step, which is left out, is then in eval mode.
        program = compileTraining(model, compile, SGD(),
                                  {.evalMode = !window && model.setting("batch") == 1});
      },
      options.trainer.timeoutSeconds);
  Trainer trainer(program.value(), readOnly(options.trainer));
  if (options.weights.empty())
    note("evaluating the initial weights of seed {}; --weights names others", trainer.seed());
  else
    trainer.loadWeights(options.weights, {.averaged = options.averaged, .base = options.base});
  return {
      validate(trainer, *data,
               {.batches = options.train.evalBatches, .onBatch = options.train.onValidationBatch}),
      unitOf(*program), window};
}

std::string generate(const ModelChoice& choice, RunOptions options) {
  auto [model, sampler] = loadSampler(choice, options, [&](const ZooModel& chosen, auto context) {
    checkSampling(chosen, options, context);
    return compileSampling(chosen, options, options.compileHere(), context);
  });
  return sampleText(sampler, model, options);
}

ModelChat::ModelChat(const ModelChoice& choice, RunOptions options) {
  if (rankCount() > 1)
    refuse("a chat runs on one rank, since only that can read the messages");
  options.chat = true;
  auto [model, sampler] = loadSampler(choice, options, [&](const ZooModel& chosen, auto context) {
    return compileChat(chosen, options.compileHere(), context);
  });
  decoder_.emplace(sampler_.emplace(std::move(sampler)));
  chat_ = startChat(*decoder_, model, options);
}

void exportModel(const ModelChoice& choice, RunOptions options, const std::filesystem::path& folder,
                 DType dtype, bool adapter) {
  const Metadata origin = chooseWeights(choice, options);
  const std::string& weights = options.weights;
  if (weights.empty())
    refuse("--weights is missing; name a checkpoint, or the --out of a run");
  checkNotDiverged(weights);
  if (choosesArchive(choice, options, origin)) {
    if (adapter)
      refuse("--adapter does not apply to a PyTorch module, whose state dict is written whole");
    return exportArchive(choice, options, origin, folder, dtype);
  }
  if (choice.name.empty() && !ZooModel::storedIn(origin))
    refuse("'{}' does not say what model it is of; add --model", weights);
  const ZooModel model = choose(choice, options, origin);
  const bool hasTokenizer = model.exportTo(folder, weights, dtype, options.averaged, adapter);
  if (adapter) {
    note("wrote '{}', a PEFT adapter for {}", folder.c_str(),
         model.loraBase.empty() ? "the weights that the run started from; it does not name them"
                                : fmt::format("'{}'", model.loraBase));
    return;
  }
  note("wrote '{}'{}{}", folder.c_str(), model.lora ? ", with the adapters merged" : "",
       hasTokenizer ? "" : "; it has no tokenizer, since the weights came without one");
}

MaybeTokenizer tokenizerFor(const ModelChoice& choice, const RunOptions& options) {
  MaybeTokenizer chosen =
      loadTokenizer(choice.tokenizer.empty() ? options.tokenizer : choice.tokenizer);
  if (std::error_code unreadable; !chosen && !choice.name.empty())
    chosen = std::filesystem::is_directory(choice.name, unreadable) ? Tokenizer::load(choice.name)
                                                                    : choice.model().tokenizer;
  const Metadata origin = metadataOfWeights(options.weights, choice.baseOf(options.weights));
  chosen = reconcile(chosen, Tokenizer::storedIn(origin), "the checkpoint");
  chosen = chat::keepingTemplateOf(origin, chosen);
  if (!chosen)
    checkReadable(options.data.files, tokenizerFaultIn(origin));
  return options.withChatTemplate(chosen);
}

TokenShape rowShapeFor(const ModelChoice& choice, const RunOptions& options) {
  constexpr int64_t kUsualSeq = 1024;
  int64_t seq = choice.seq.value_or(kUsualSeq);
  if (!choice.seq && !(choice.name.empty() && options.weights.empty()))
    seq = choose(choice, options, metadataOfWeights(options.weights)).shape().seq;
  return {1, seq, /*documents=*/true};
}

} // namespace ingot::models
