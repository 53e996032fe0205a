#pragma once

#include <ingot/checkpoint.h>
#include <ingot/cluster.h>
#include <ingot/compile_options.h>
#include <ingot/open_data.h>
#include <ingot/option_table.h>
#include <ingot/replay.h>
#include <ingot/sample.h>
#include <ingot/train.h>

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace ingot {

enum class OptimizerKind : uint8_t { adamW, sgd, muon };
enum class ScheduleKind : uint8_t { cosine, linear, wsd, constant };
enum class AverageKind : uint8_t { none, ema, equal };

/// All that the flags of `ingot` and `ingot-run` say, apart from the choice of a model. Fill in the
/// members, or call `set` with a flag's name. Messages name an option by its flag.
///
/// An option that is not given takes the value that a resumed run recorded, or else its default.
/// A member that has its initial value counts as not given, unless `set` put that value there.
struct RunOptions {
  /// Throws an InputError for an unknown name or a bad value: `set("--memory-budget", "8GiB")`.
  void set(std::string_view name, const std::string& value);
  /// Whether the option is given.
  bool has(std::string_view name) const;
  /// Every option, bound to this object's members.
  OptionTable table();

  /// The given options that have one of these bits of `Recorded`, as metadata.
  Metadata recorded(unsigned where) const;
  /// The inverse, for the options that are not given.
  void inherit(const Metadata& metadata, unsigned where);

  /// The tokenizer with the template of `chatTemplate`, if that is given.
  MaybeTokenizer withChatTemplate(MaybeTokenizer chosen) const;

  /// `data`, to be tokenised on the run's threads.
  DataOptions dataHere() const;
  /// Those of a step. Throws an InputError unless the data ranks can share them equally.
  int microBatchesOn(int dataRanks) const;
  /// `compile`, completed for a program that runs on this machine and this job's ranks.
  CompileOptions compileHere() const;
  /// The same for a program that is only planned or saved, which needs no GPU and no other ranks.
  CompileOptions compileAhead() const;

  DataOptions data = {};
  /// A tokenizer.json, its folder, or "bytes". Default: that of the weights or the program.
  std::string tokenizer = {};
  /// A file of Jinja that takes the place of the tokenizer's chat templates.
  std::string chatTemplate = {};
  /// What a new run starts from: anything that `Trainer::loadWeights` takes.
  std::string weights = {};
  /// `WeightsOptions::base`
  std::string base = {};

  CompileOptions compile = {};
  TrainerOptions trainer = {};
  /// A Run fills in `validation` and `checkpoints`. By default it takes 1000 steps, each of one
  /// micro-batch for each data rank.
  TrainOptions train = {};
  /// The schedule that a Run follows, unless `trainer.schedule` is set.
  std::optional<double> learningRate = {};
  std::optional<double> minLearningRate = {};
  std::optional<int64_t> warmup = {};
  /// For `Trainer::setHyperparameter`.
  std::map<std::string, double, std::less<>> hyperparameters = {};

  /// The folder for checkpoints. If it holds any, `resume` must be set.
  std::string out = {};
  bool resume = false;
  FolderOptions folder = {};

  std::string log = {};
  /// An empty name means LOG.tensorboard.
  std::optional<std::string> tensorBoard = {};
  /// An HTML page, and its heading.
  std::string report = {};
  std::string title = {};
  /// Profiles the steps, and writes their trace to this file.
  std::string trace = {};

  /// Describes the step that ended a run, in a note. Without it, that step is saved as a Replay.
  std::function<std::string(const Replay& step)> explainFault = {};
  /// Treats the first skipped step so too, and goes on.
  bool blame = false;
  /// Saves such a step in this folder in any case.
  std::string replay = {};

  SampleOptions sample = {.tokens = 0, .temperature = 0.8};
  std::string prompt = {};
  /// The prompt is a user's message in a chat, after the `system` message if there is one.
  bool chat = false;
  std::string system = {};

  /// The options that were set by name.
  std::set<std::string, std::less<>> given = {};

  /// The shape of the schedule from `learningRate` to `minLearningRate`.
  ScheduleKind schedule = ScheduleKind::cosine;
  double decayFraction = ScheduleOptions().decayFraction;
  /// What a model of the zoo is compiled with.
  OptimizerKind optimizer = OptimizerKind::adamW;
  bool lazyTables = false;
  AverageKind average = AverageKind::none;
  /// Validates, evaluates, samples and exports the averaged weights.
  bool averaged = false;

  /// What an estimate of a step assumes, and the file that `ingot plan` writes its timeline to.
  Cluster cluster = {};
  std::string timeline = {};
};

/// The flags that give these options' layout, such as "--zero 1 --tensor-parallel 4": the axes,
/// the schedule, ZeRO, the reduction, recompute, offload and the budget. Defaults are left out,
/// but for --zero.
std::string layoutFlags(const CompileOptions& options);

} // namespace ingot
