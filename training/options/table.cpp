// The table of options. To add one, give it a member and a row; docs/extending.md has the
// recipe. The flags that choose a model, or only concern what a command prints, are in
// tools/shared/flags.cpp.

#include <fmt/format.h>
#include <ingot/machine.h>
#include <ingot/options.h>

#include <array>
#include <sstream>

namespace ingot {

namespace {

using namespace bindings;
using Values = Binding::Values;

constexpr unsigned kTraining = Command::training;
constexpr unsigned kCompiling = Command::compiling;
constexpr unsigned kCompilingOrDump = kCompiling | Command::dump;
/// The commands that train, or plan a training step.
constexpr unsigned kStepping =
    kTraining | Command::plan | Command::compile | Command::dump | Command::doctor;
constexpr unsigned kOptimizing = kStepping & ~Command::dump;
constexpr unsigned kScheduling = kTraining | Command::compile | Command::dump;
/// The commands that execute a model.
constexpr unsigned kExecuting = kTraining | Command::eval | Command::generating | Command::doctor;
constexpr unsigned kReading = kTraining | Command::eval | Command::tokenize;
constexpr unsigned kSampling = Command::train | Command::generating;

constexpr unsigned kResumed = Recorded::inCheckpoint;

/// Adapts the binding of a number to the entry `name` of the hyperparameters.
Binding hyperparameter(RunOptions& options, const char* name,
                       const std::function<Binding(double&)>& number) {
  auto& all = options.hyperparameters;
  double unused = 0;
  return {number(unused).placeholder,
          [=, &all](const std::string& text) {
            double value = 0;
            number(value).parse(text);
            all[name] = value;
          },
          [=, &all] { return all.contains(name) ? Values{printReal(all.at(name))} : Values(); }};
}

/// From 0 to 1, both included.
Binding probability(double& member) {
  Binding binding = real(member, 0);
  binding.parse = [&member](const std::string& text) {
    const double number = parseReal(text, 0, std::numeric_limits<float>::max());
    if (number > 1)
      throw InputError("must be a number from 0 to 1");
    member = number;
  };
  return binding;
}

Binding stopTexts(std::vector<std::string>& member) {
  Binding binding = texts(member, "TEXT", Arity::repeated);
  binding.parse = [&member](const std::string& text) { member.push_back(parseText(text)); };
  return binding;
}

Binding idType(int& idBytes) {
  Binding binding = oneOf(idBytes, {"uint8", "uint16", "uint32", "uint64"}, {1, 2, 4, 8});
  binding.placeholder = "TYPE";
  // Ids are never negative, so NumPy's signed types are stored alike.
  binding.parse = [parse = binding.parse](const std::string& type) {
    parse(type.starts_with("int") ? "u" + type : type);
  };
  return binding;
}

Binding columns(Columns& member) {
  const auto parse = [&member](const std::string& text) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos)
      throw InputError("must be KEY=COLUMN, such as text=body");
    member[text.substr(0, equals)] = text.substr(equals + 1);
  };
  const auto print = [&member] {
    Values values;
    for (const auto& [key, column] : member)
      values.push_back(fmt::format("{}={}", key, column));
    return values;
  };
  return {"KEY=COLUMN", parse, print, Arity::list};
}

Binding weights(std::vector<double>& member) {
  const auto parse = [&member](const std::string& text) {
    member.push_back(parseReal(text, 0, std::numeric_limits<float>::max()));
  };
  const auto print = [&member] {
    Values values(member.size());
    std::ranges::transform(member, values.begin(), printReal);
    return values;
  };
  return {"X", parse, print, Arity::list};
}

/// A path whose flag may come without a value. A configuration file may say true or false.
template <class Member>
Binding optionalPath(Member& member, const char* placeholder, PathUse use, const char* fallback) {
  return {placeholder,
          [=, &member](const std::string& text) {
            member = text == "false" ? Member() : text.empty() || text == "true" ? fallback : text;
          },
          [&member] {
            const std::string path = std::optional<std::string>(member).value_or("");
            return path.empty() ? Values() : Values{path};
          },
          Arity::optional, use};
}

Binding layoutMode(std::optional<AutoLayout>& member) {
  static constexpr std::array<std::string_view, 2> kNames = {"manual", "auto"};
  return {"manual|auto",
          [&member](const std::string& text) {
            member = parseChoice(text, kNames) > 0 ? std::optional(AutoLayout()) : std::nullopt;
          },
          [&member] { return Values{std::string(kNames[member ? 1 : 0])}; }};
}

Binding offloadKinds(Offload& offload) {
  static constexpr std::array<std::string_view, 4> kNames = {"optimizer", "gradients", "parameters",
                                                             "activations"};
  const std::array kinds = {&offload.optimizer, &offload.gradients, &offload.parameters,
                            &offload.activations};
  const auto parse = [kinds](const std::string& list) {
    if (list == "none" || list == "false" || list == "all") {
      for (bool* kind : kinds)
        *kind = list == "all";
      return;
    }
    std::istringstream names((list.empty() || list == "true" ? "optimizer,gradients" : list) + ",");
    for (std::string name; std::getline(names, name, ',');) {
      const auto* found = std::ranges::find(kNames, name);
      if (found == kNames.end())
        throw InputError(fmt::format("must be all, none, or some of {}", fmt::join(kNames, ",")));
      *kinds[found - kNames.begin()] = true;
    }
  };
  const auto print = [kinds] {
    Values names;
    for (size_t i = 0; i < kinds.size(); ++i) {
      if (*kinds[i])
        names.emplace_back(kNames[i]);
    }
    return names;
  };
  return {"[KINDS]", parse, print, Arity::optional};
}

// clang-format off

void addRunOptions(OptionTable& table, RunOptions& o) {
  table.add("Model", {
    {"--weights", text(o.weights, "PATH", PathUse::input), kExecuting | Command::exportModel | Command::tokenize,
     "A checkpoint, a run's folder, a Hugging Face folder, a PEFT adapter, a .pt2 or a safetensors file"},
    {"--tokenizer", text(o.tokenizer, "PATH", PathUse::input), kCompiling | kReading | Command::exportModel,
     "A tokenizer.json, its folder, or bytes (default: the model's, or bytes)"},
    {"--chat-template", text(o.chatTemplate, "FILE", PathUse::input), kCompiling | kReading | Command::exportModel,
     "A Jinja template for chats, which checkpoints and exports keep (default: the tokenizer's)"},
  });
  table.add("Data", {
    {"--data", texts(o.data.files, "FILE|random", Arity::list, PathUse::data), kReading | Command::doctor,
     "Text, JSON, Parquet, .bin or folders of them; .safetensors; or random"},
    {"--data-weights", weights(o.data.weights), kTraining | Command::tokenize,
     "Mixes the sources of --data, each with this share of the rows", kResumed},
    {"--columns", columns(o.data.tokenizing.columns), kReading | Command::doctor,
     "The columns that hold a record's keys, as in prompt=question completion=answer", kResumed},
    {"--overlong", oneOf(o.data.overlong, {"refuse", "skip", "truncate"},
                         {Overlong::refuse, Overlong::skip, Overlong::truncate}), kReading | Command::doctor,
     "What becomes of a chat that is longer than --seq", kResumed},
    {"--token-dtype", idType(o.data.idBytes), kReading | Command::inspect,
     "Ids in a headerless .bin: uint8, uint16 (default), uint32, uint64"},
    {"--val-fraction", real(o.data.valFraction, 0, 1), kTraining | Command::tokenize,
     "The validation split, taken from the end (default: 0.1, less of large data)", kResumed},
    {"--val-data", texts(o.data.valFiles, "FILE", Arity::several, PathUse::data), kTraining,
     "Validation data in place of that split; repeatable"},
    {"--eval-every", whole(o.train.evalEvery, 0), kTraining,
     "Validates every N steps as well as at the end; 0: never", kResumed},
    {"--eval-batches", whole(o.train.evalBatches, 0), kTraining | Command::eval,
     "Limits `ingot eval`, or each --eval-every, to N micro-batches; 0: all", kResumed},
  });
  table.add("Training", {
    {"--steps", whole(o.train.steps, 1), kTraining,
     "Optimizer steps in the whole run, however many epochs (default: 1000)", kResumed},
    {"--epochs", real(o.data.epochs, 0, kMaxCount), kTraining,
     "Passes over the data, in place of --steps", kResumed},
    {"--accumulate", whole(o.train.microBatches, 1, 1 << 16), kStepping,
     "Gradient accumulation: micro-batches in a step (default: one for each data rank)", Recorded::inProgram},
    {"--seed", whole(o.trainer.seed, 0, UINT64_MAX), kExecuting | Command::tokenize,
     "Decides the initial weights, the data's order, dropout and sampling"},
  });
}

void addOptimizerOptions(OptionTable& table, RunOptions& o) {
  const auto fraction = [](double& x) { return real(x, 0, 1); };
  const auto nonNegative = [](double& x) { return real(x, 0); };
  table.add("Optimizer", {
    {"--optimizer", oneOf(o.optimizer, {"adamw", "sgd", "muon"},
                          {OptimizerKind::adamW, OptimizerKind::sgd, OptimizerKind::muon}), kOptimizing,
     "With muon, embeddings, the head and vectors take AdamW", Recorded::withModel},
    {"--lazy-tables", toggle(o.lazyTables), kOptimizing,
     "AdamW leaves an embedding's row alone in a step that does not use it", Recorded::withModel},
    {"--schedule", oneOf(o.schedule, {"cosine", "linear", "wsd", "constant"},
                         {ScheduleKind::cosine, ScheduleKind::linear, ScheduleKind::wsd, ScheduleKind::constant}),
     kScheduling, "The learning rate after the warm-up; wsd holds it, then decays", kResumed | Recorded::inProgram},
    {"--decay-fraction", probability(o.decayFraction), kScheduling,
     "The last share of the steps, over which wsd decays", kResumed | Recorded::inProgram},
    {"--lr", real(o.learningRate, 0), kTraining,
     "Peak learning rate (default: 0.001; from weights 0.0001, with LoRA 0.0005; sgd: 100 times that)", kResumed},
    {"--min-lr", real(o.minLearningRate, 0), kTraining,
     "The learning rate that the decay ends at (default: a tenth of --lr)", kResumed},
    {"--warmup", whole(o.warmup, 0), kTraining,
     "Steps of linear warm-up (default: 0; from weights a tenth, at most 100)", kResumed},
    {"--momentum", hyperparameter(o, "momentum", fraction), kOptimizing,
     "Of sgd and muon (default: 0 and 0.95)", kResumed | Recorded::inProgram},
    {"--beta1", hyperparameter(o, "beta1", fraction), kTraining,
     "Decay of the first moment (default: 0.9)"},
    {"--beta2", hyperparameter(o, "beta2", fraction), kTraining,
     "Decay of the second moment (default: 0.99)"},
    {"--weight-decay", hyperparameter(o, "weight_decay", nonNegative), kTraining,
     "Weight decay, on matrices only; decoupled but for sgd (default: 0.1; sgd: 0)"},
    {"--clip", hyperparameter(o, "clip", nonNegative), kTraining,
     "Gradient clipping: the largest global norm, or 0 (default: 1)"},
  });
  table.add("Averaged weights", {
    {"--average", oneOf(o.average, {"none", "ema", "equal"}, {AverageKind::none, AverageKind::ema, AverageKind::equal}),
     kOptimizing, "Keeps an exponential moving average of the weights, or an equal one", Recorded::withModel},
    {"--average-decay", hyperparameter(o, "average_decay", fraction), kTraining,
     "Decay of the moving average (default: 0.999)"},
    {"--average-start", hyperparameter(o, "average_start", [](double& x) { return whole(x, 0, (1 << 24) - 1); }), kTraining,
     "Updates before the average begins (default: 0)"},
    {"--averaged", toggle(o.averaged), kTraining | Command::eval | Command::generating | Command::exportModel,
     "Validates, evaluates, samples or exports the averaged weights", kResumed},
  });
}

void addCompileOptions(OptionTable& table, RunOptions& o) {
  CompileOptions& c = o.compile;
  table.add("Precision", {
    {"--precision", oneOf(c.precision, {"f32", "bf16", "f16", "fp8", "fp32", "bfloat16", "fp16"},
                                       {f32, bf16, f16, fp8, f32, bf16, f16}), kCompiling,
     "Mixed precision (default: the run's, or f32; bf16 on cuda, f16 for doctor)", Recorded::withModel},
    {"--fp32", texts(c.fp32, "PATH", Arity::repeated), kCompiling,
     "Keeps a layer, or a line such as gpt.cpp:27, in fp32; repeatable", Recorded::withModel},
    {"--frozen", oneOf(c.frozen, {"f32", "bf16", "f16", "nf4"},
                       {Frozen::f32, Frozen::bf16, Frozen::f16, Frozen::nf4}), kCompiling,
     "How frozen weights are held (default: as the forward pass reads them)", Recorded::withModel},
    {"--loss-scale", hyperparameter(o, "loss_scale", [](double& x) { return real(x, 1); }), kStepping,
     "Turns on dynamic loss scaling, from this scale (default: 65536, in f16)", kResumed | Recorded::inProgram},
    {"--scale-interval", hyperparameter(o, "scale_interval", [](double& x) { return whole(x, 1); }), kStepping,
     "Steps without overflow before the loss scale grows (default: 2000)", kResumed | Recorded::inProgram},
  });
  table.add("Device", {
    {"--device", oneOf(c.device, {"cpu", "cuda"}, {DeviceKind::cpu, DeviceKind::cuda}), kCompiling,
     "Where the model runs"},
    {"--arch", text(c.arch, "NAME"), kCompilingOrDump,
     "The CPU or GPU to compile for: x86-64-v3, sm_90, h100 (default: this machine's)"},
    {"--cudnn", oneOf(c.cudnn, {"on", "off"}, {true, false}), kCompiling,
     "cuDNN's attention from sm_90 on, which reserves a workspace", Recorded::withModel},
    {"--threads", whole(o.trainer.threads, 0, kMaxThreads), kStepping | kExecuting | Command::tokenize | Command::inspect | Command::blame,
     "CPU threads; changes no bit of any result (default: one for each core)", Recorded::inProgram},
    {"--tune", toggle(o.trainer.tune), kTraining | Command::eval | Command::generating,
     "On a GPU, times the libraries' kernels and keeps the fastest; may change the last bits"},
  });
  table.add("Memory", {
    {"--recompute", oneOf(c.recompute, {"none", "selective", "full"},
                          {Recompute::none, Recompute::selective, Recompute::full}), kCompiling,
     "Activation recomputation, or gradient checkpointing; changes no bit"},
    {"--memory-budget", bytes(c.memoryBudget), kCompiling,
     "Recomputes and offloads to stay within SIZE, such as 2GiB (default: no limit)"},
    {"--offload", offloadKinds(c.offload), kCompiling,
     "CPU offload of optimizer,gradients (if none is named), parameters, activations or all"},
    {"--host-arch", text(c.hostArch, "NAME"), kCompilingOrDump,
     "The CPU that runs an offloaded update (default: this machine's)"},
  });
  table.add("Parallelism", {
    {"--ranks", whole(c.sharding.ranks, 1), kCompiling,
     "The world size to plan or compile for (default: 1; a run takes mpirun's)"},
    {"--layout", layoutMode(c.autoLayout), Command::train | Command::plan | Command::compile,
     "With auto, chooses the flags below and --recompute unless they are given", kResumed},
    {"--zero", whole(c.sharding.zero, 0, 3), kCompiling,
     "ZeRO stage: 1 shards the optimizer state, 2 gradients too, 3 weights too, as FSDP"},
    {"--tensor-parallel", whole(c.sharding.tensorParallel, 1), kCompiling,
     "Ranks that split each layer's matrices"},
    {"--sequence-parallel", toggle(c.sharding.sequenceParallel), kCompiling,
     "The tensor-parallel ranks also split the sequence between the layers"},
    {"--expert-parallel", whole(c.sharding.expertParallel, 1), kCompiling,
     "Data ranks over which a mixture's experts are spread"},
    {"--context-parallel", whole(c.sharding.contextParallel, 1), kCompiling,
     "Ranks that each hold a part of the sequence"},
    {"--pipeline-parallel", whole(c.sharding.pipelineParallel, 1), kCompiling,
     "Stages of a pipeline, each with a part of the layers"},
    {"--pipeline-schedule", oneOf(c.sharding.pipelineSchedule, {"1f1b", "interleaved", "zero-bubble"},
       {PipelineSchedule::oneForwardOneBackward, PipelineSchedule::interleaved, PipelineSchedule::zeroBubble}), kCompiling,
     "The order in which the stages take their micro-batches"},
    {"--pipeline-chunks", whole(c.sharding.pipelineChunks, 2), kCompiling,
     "Chunks of the model on each stage of an interleaved pipeline (default: 2)"},
    {"--gpus-per-node", whole(c.sharding.ranksPerNode, 1), kCompiling,
     "Ranks that share a machine (default: 8 GPUs, or all CPU ranks)"},
    {"--reduction", oneOf(c.sharding.reduction, {"ordered", "native"}, {Reduction::ordered, Reduction::native}), kCompiling,
     "How gradients are summed; with ordered, the number of ranks changes no bit"},
    {"--bucket-size", bytes(c.sharding.bucketBytes, /*mayBeZero=*/true), kCompiling,
     "One collective carries tensors up to this size; 0: each alone"},
    {"--timeout", real(o.trainer.timeoutSeconds, 0.001), kExecuting | Command::blame,
     "Seconds that a rank waits for another"},
  });
}

void addClusterOptions(OptionTable& table, RunOptions& o) {
  Cluster& c = o.cluster;
  const auto rate = [](double& x) { return real(x, 1e-9, 1e12); };
  table.add("Estimates", {
    {"--device-memory", bytes(c.memory), kCompiling,
     "What a rank's plan may use (default: the GPU's, or a share of this machine's)"},
    {"--tflops", rate(c.halfRate), kCompiling,
     "TFLOP/s that a rank's 16-bit matmuls attain (default: the device's)"},
    {"--f32-tflops", rate(c.floatRate), kCompiling,
     "TFLOP/s of its matmuls in f32 (default: the device's)"},
    {"--attention-tflops", rate(c.attentionRate), kCompiling,
     "TFLOP/s of its attention (default: 0.6 of --tflops)"},
    {"--memory-bandwidth", rate(c.memoryBandwidth), kCompiling,
     "GB/s of a rank's memory (default: the device's)"},
    {"--host-bandwidth", rate(c.hostBandwidth), kCompiling,
     "GB/s between a GPU and its host (default: the GPU's)"},
    {"--launch-latency", rate(c.launchLatency), kCompiling,
     "Microseconds that each launch adds (default: 2)"},
    {"--node-bandwidth", rate(c.withinNode.bandwidth), kCompiling,
     "GB/s that a rank sends within its node (default: the device's)"},
    {"--node-latency", rate(c.withinNode.latency), kCompiling,
     "Microseconds of a message within a node (default: 2)"},
    {"--network-bandwidth", rate(c.betweenNodes.bandwidth), kCompiling,
     "GB/s that a rank sends to other nodes (default: 40; on CPUs 1.1)"},
    {"--network-latency", rate(c.betweenNodes.latency), kCompiling,
     "Microseconds of a message between nodes (default: 10; on CPUs 50)"},
    {"--timeline", text(o.timeline, "FILE", PathUse::trace), Command::plan,
     "Writes the simulated step as a trace that Perfetto opens"},
  });
}

void addOutputOptions(OptionTable& table, RunOptions& o) {
  table.add("Checkpoints", {
    {"--out", text(o.out, "DIR", PathUse::runFolder), kTraining,
     "Saves checkpoints here: at the end, on a signal and after an error"},
    {"--save-every", whole(o.train.saveEvery, 0), kTraining,
     "Also saves every N steps; 0: never", kResumed},
    {"--keep", whole(o.folder.keep, 0), kTraining,
     "Keeps the newest N checkpoints, and the best; 0: all", kResumed},
    {"--resume", toggle(o.resume), kTraining,
     "Continues from the newest whole checkpoint in --out, if any"},
  });
  table.add("Logging", {
    {"--log", text(o.log, "FILE", PathUse::log), kTraining,
     "Writes a line of JSON for each step and evaluation"},
    {"--tensorboard", optionalPath(o.tensorBoard, "[DIR]", PathUse::folder, ""), kTraining,
     "Writes the log's values as TensorBoard events (default: LOG.tensorboard)"},
    {"--report", text(o.report, "FILE.html", PathUse::report), kTraining,
     "Writes a page of curves, memory, precision and profile"},
  });
  table.add("Sampling", {
    {"--sample", whole(o.sample.tokens, 0), Command::train,
     "Prints N tokens from the model after training"},
    {"--tokens", whole(o.sample.tokens, 1), Command::generating,
     "The most new tokens (default: 256, and 1024 for a reply in a chat)"},
    {"--prompt", text(o.prompt, "TEXT"), kSampling & ~Command::chat,
     "The text to continue (default: a newline)"},
    {"--chat", toggle(o.chat), kSampling & ~Command::chat,
     "Takes the prompt for a user's message, and prints the assistant's reply"},
    {"--system", text(o.system, "TEXT"), kSampling,
     "The system message of the chat (default: the template's own)"},
    {"--temperature", real(o.sample.temperature, 0), kSampling,
     "Divides the logits; 0 is greedy decoding"},
    {"--top-k", whole(o.sample.topK, 0), kSampling,
     "Samples among the N likeliest tokens; 0: all"},
    {"--top-p", probability(o.sample.topP), kSampling,
     "Samples among the fewest likeliest tokens that have this much probability"},
    {"--stop", stopTexts(o.sample.stopTexts), kSampling,
     "Ends the sample before this text; repeatable"},
  });
  table.add("Debugging", {
    {"--max-skips", whole(o.trainer.maxSkips, 1), kTraining,
     "Skipped steps in a row that end the run", kResumed},
    {"--blame", toggle(o.blame), kTraining,
     "Traces the first skipped step's NaN or infinity to its line, and goes on"},
    {"--replay", text(o.replay, "DIR", PathUse::replay), kTraining,
     "Saves the traced step here, for `ingot blame`"},
    {"--profile", optionalPath(o.trace, "[FILE]", PathUse::trace, "ingot-trace.json"), kTraining,
     "Times kernels and layers, and writes a trace (default: ingot-trace.json)"},
    {"--dump-ir", text(o.compile.dumpIr, "DIR", PathUse::folder), kCompilingOrDump,
     "Writes the IR after each pass, and the kernels"},
    {"--verify-passes", toggle(o.compile.verifyPasses), kCompilingOrDump,
     "Checks each pass and kernel against the interpreter; for small models"},
    {"--fusion", oneOf(o.compile.fusion, {"on", "off"}, {true, false}), kCompiling,
     "Kernel fusion; changes no bit"},
    {"--no-buffer-reuse", toggle(o.compile.bufferReuse, /*whenOn=*/false), kCompilingOrDump,
     "Gives every value memory of its own; changes no bit"},
  });
}

// clang-format on

} // namespace

OptionTable RunOptions::table() {
  OptionTable table;
  addRunOptions(table, *this);
  addOptimizerOptions(table, *this);
  addCompileOptions(table, *this);
  addClusterOptions(table, *this);
  addOutputOptions(table, *this);
  return table;
}

} // namespace ingot
