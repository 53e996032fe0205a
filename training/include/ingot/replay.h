// A training step, held so that it can be run again. <ingot/debug.h> looks inside one.
#pragma once

#include <ingot/data.h>
#include <ingot/trainer.h>

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace ingot {

/// All that decides a step's loss and gradients. Ranks make every call together, each with its own
/// micro-batches. A Replay that is made from a trainer reads its weights later, so the trainer must
/// stay as it is.
struct Replay {
  /// The step that the trainer would run next.
  static Replay next(const Trainer& trainer, std::span<const Batch> microBatches,
                     std::string_view step = {});
  /// The same for a step of `train`, with its data and its `TrainOptions::microBatches`.
  static Replay next(const Trainer& trainer, const Data& data, int microBatches,
                     std::string_view step = {});
  /// The trainer's latest step, which was skipped, such as `DivergenceError::lastStep`.
  static Replay skipped(const Trainer& trainer, const StepResult& result,
                        std::span<const Batch> microBatches, std::string_view step = {});
  static Replay skipped(const Trainer& trainer, const StepResult& result, const Data& data,
                        int microBatches, std::string_view step = {});

  /// Writes the program, a checkpoint and the micro-batches into a folder, over an earlier replay.
  void save(const std::filesystem::path& folder) const;
  /// Throws an InputError if `save` cannot write there, or would replace anything else.
  static void checkFolder(const std::filesystem::path& folder);
  /// Needs as many ranks as saved it.
  static Replay load(const std::filesystem::path& folder,
                     double timeoutSeconds = kDefaultTimeoutSeconds);

  Program program;
  std::string step;
  /// As in `StepResult::step`.
  int64_t number = 1;
  uint64_t seed = 0;
  float lossScale = 1;
  /// This rank's micro-batches.
  std::vector<BatchBuffer> microBatches;
  /// A trainer, or a checkpoint.
  std::variant<const Trainer*, std::filesystem::path> weights;
  /// As in `TrainerOptions`.
  int threads = 0;
  double timeoutSeconds = kDefaultTimeoutSeconds;
};

} // namespace ingot
