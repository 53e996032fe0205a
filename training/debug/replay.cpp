// A saved replay is a folder with a program, a checkpoint, and a file of micro-batches for each
// rank. The program is written last, so a folder that has it is whole.

#include "runtime/base/elements.h"
#include "runtime/base/output.h"
#include "runtime/base/refuse.h"
#include "runtime/program/reader.h"
#include "runtime/ranks/world.h"
#include "training/checkpoint/manifest.h"
#include "training/checkpoint/safetensors.h"
#include "training/debug/rehearsal.h"

#include <ingot/checkpoint.h>
#include <ingot/replay.h>

#include <algorithm>
#include <charconv>

namespace ingot {

namespace {

using Path = std::filesystem::path;

constexpr const char* kProgramFile = "replay.ingot";
constexpr const char* kCheckpointFolder = "checkpoint";
constexpr size_t kMostMicroBatches = 1 << 20;

Path batchesFile(const Path& folder, int rank) {
  return folder / fmt::format("batches-{:05}.safetensors", rank);
}

std::string tensorName(size_t microBatch, const std::string& input) {
  return fmt::format("{}/{}", microBatch, input);
}

std::span<std::byte> addInput(BatchBuffer& buffer, const std::string& name, DType dtype,
                              size_t bytes) {
  if (dtype == f32)
    return std::as_writable_bytes(buffer.add<float>(name, bytes / sizeof(float)));
  if (dtype == i32)
    return std::as_writable_bytes(buffer.add<int32_t>(name, bytes / sizeof(int32_t)));
  return std::as_writable_bytes(buffer.add<uint8_t>(name, bytes));
}

void writeBatches(File& file, std::span<const BatchBuffer> microBatches) {
  std::vector<TensorInfo> tensors;
  for (size_t i = 0; i < microBatches.size(); ++i) {
    for (const Feed& feed : microBatches[i].batch()) {
      const auto count = static_cast<int64_t>(feed.bytes.size() / elementSize(feed.dtype));
      tensors.push_back({tensorName(i, feed.name), feed.dtype, {count}});
    }
  }
  const std::string header = safetensorsHeader(tensors);
  file.write(std::as_bytes(std::span(header)));
  for (const BatchBuffer& buffer : microBatches) {
    for (const Feed& feed : buffer.batch())
      file.write(feed.bytes);
  }
}

std::vector<BatchBuffer> readBatches(const Path& path, const Program& program, size_t count) {
  const Safetensors file(path);
  std::vector<BatchBuffer> microBatches(count);
  for (const TensorInfo& input : program.inputs()) {
    for (size_t i = 0; i < count; ++i) {
      // An input that only another step reads need not have been fed.
      const auto found = file.tensors().find(tensorName(i, input.name));
      if (found == file.tensors().end())
        continue;
      const StoredTensor& stored = found->second;
      if (stored.dtype != input.dtype)
        refuse("'{}' does not hold '{}' as {}", path.c_str(), input.name, toString(input.dtype));
      file.read(stored, 0, addInput(microBatches[i], input.name, input.dtype, stored.bytes));
    }
  }
  return microBatches;
}

/// This rank's part of the step that starts at micro-batch `position` of the data.
std::vector<BatchBuffer> readStep(const Trainer& trainer, const Data& data, int64_t position,
                                  int microBatches) {
  const format::Program& root = rootOf(trainer.program());
  std::vector<BatchBuffer> buffers(microBatchesPerRank(root, microBatches));
  World::of(root, trainer.timeoutSeconds()).together([&] {
    for (BatchBuffer& buffer : buffers) {
      data.read(position + trainer.dataRank(), buffer);
      position += trainer.program().dataRanks();
    }
  });
  return buffers;
}

const std::string& field(const CheckpointInfo& info, const std::string& key) {
  const auto found = info.metadata.find(key);
  if (found == info.metadata.end())
    refuse("'{}' is no replay's checkpoint: it lacks '{}'", info.path.c_str(), key);
  return found->second;
}

template <class Number> Number positiveField(const CheckpointInfo& info, const std::string& key) {
  const std::string& text = field(info, key);
  Number value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  if (!(value > 0))
    refuse("'{}' is no replay's checkpoint: its '{}' is '{}'", info.path.c_str(), key, text);
  return value;
}

} // namespace

Replay Replay::next(const Trainer& trainer, std::span<const Batch> microBatches,
                    std::string_view step) {
  const format::Program& root = rootOf(trainer.program());
  const uint32_t index = stepIndex(root, step);
  const format::Step& chosen = *root.steps()->Get(index);
  if (microBatches.empty())
    refuse("a step needs at least one micro-batch");
  Replay replay = {.program = trainer.program(),
                   .step = std::string(text(chosen.name())),
                   .number = trainer.stepsRun() + 1,
                   .seed = trainer.seed(),
                   .weights = &trainer,
                   .timeoutSeconds = trainer.timeoutSeconds()};
  if (findState(root, chosen.hyperparameters(), "loss_scale"))
    replay.lossScale = static_cast<float>(trainer.hyperparameter("loss_scale", step));
  for (const Batch& batch : microBatches) {
    BatchBuffer& copy = replay.microBatches.emplace_back();
    for (const Feed& feed : batch)
      std::ranges::copy(feed.bytes,
                        addInput(copy, feed.name, feed.dtype, feed.bytes.size()).begin());
  }
  return replay;
}

Replay Replay::next(const Trainer& trainer, const Data& data, int microBatches,
                    std::string_view step) {
  const int64_t position = trainer.dataPosition(microBatches);
  return next(trainer, batchesOf(readStep(trainer, data, position, microBatches)), step);
}

Replay Replay::skipped(const Trainer& trainer, const StepResult& result,
                       std::span<const Batch> microBatches, std::string_view step) {
  if (!result.skipped || result.step != trainer.stepsRun())
    refuse("step {} cannot be replayed, since the weights may have changed; only the latest step "
           "can, if it was skipped",
           result.step);
  Replay replay = next(trainer, microBatches, step);
  replay.number = result.step;
  replay.lossScale = result.lossScale;
  return replay;
}

Replay Replay::skipped(const Trainer& trainer, const StepResult& result, const Data& data,
                       int microBatches, std::string_view step) {
  const int64_t position = trainer.dataPosition(microBatches) - microBatches;
  if (position < 0)
    refuse("the trainer has run no step of {} micro-batches", microBatches);
  return skipped(trainer, result, batchesOf(readStep(trainer, data, position, microBatches)), step);
}

void Replay::checkFolder(const Path& folder) {
  std::error_code unknown;
  const Path checkpoint = folder / kCheckpointFolder;
  if (!std::filesystem::exists(checkpoint / checkpoint::kManifestName, unknown))
    checkEmptyFolder(checkpoint);
  else if (describeCheckpoint(checkpoint).metadata.contains("replay.step"))
    return;
  for (const Path& path : {checkpoint, folder / kProgramFile, batchesFile(folder, 0)}) {
    if (std::filesystem::exists(path, unknown))
      refuse("saving a replay would overwrite '{}', which is no part of one; name another folder",
             path.c_str());
  }
}

void Replay::save(const Path& folder) const {
  const auto* trainer = std::get_if<const Trainer*>(&weights);
  if (!trainer)
    refuse("this replay is saved already; copy its folder");
  if (folder.empty())
    refuse("a replay needs a folder to be saved to");
  const World world = World::of(rootOf(program), timeoutSeconds);
  std::optional<Draft> batches;
  world.together([&] {
    checkFolder(folder);
    std::error_code reportedByTheDraft;
    std::filesystem::create_directories(folder, reportedByTheDraft);
    writeBatches(batches.emplace(folder, batchesFile(folder, world.rank())).file(), microBatches);
  });
  (*trainer)->save(
      folder / kCheckpointFolder,
      {.metadata = {{"replay.step", step},
                    {"replay.number", fmt::format("{}", number)},
                    {"replay.loss_scale", fmt::format("{}", lossScale)},
                    {"replay.micro_batches", fmt::format("{}", microBatches.size())}}});
  // Without a program, a folder that has only some of the new files cannot pass for a replay.
  world.together([&] {
    std::error_code ignored;
    if (world.rank() == 0)
      std::filesystem::remove(folder / kProgramFile, ignored);
  });
  world.together([&] { batches->publish(); });
  world.together([&] {
    if (world.rank() == 0)
      program.save(folder / kProgramFile);
  });
}

Replay Replay::load(const Path& folder, double timeoutSeconds) {
  std::error_code ignored;
  if (!std::filesystem::exists(folder / kProgramFile, ignored))
    refuse("'{}' holds no step to replay: it lacks {}", folder.c_str(), kProgramFile);
  const CheckpointInfo info = describeCheckpoint(folder / kCheckpointFolder);
  Replay replay = {.program = Program::load(folder / kProgramFile),
                   .step = field(info, "replay.step"),
                   .number = positiveField<int64_t>(info, "replay.number"),
                   .seed = info.seed,
                   .lossScale = positiveField<float>(info, "replay.loss_scale"),
                   .weights = info.path,
                   .timeoutSeconds = timeoutSeconds};
  const auto count = positiveField<size_t>(info, "replay.micro_batches");
  if (count > kMostMicroBatches)
    refuse("'{}' claims {} micro-batches; the limit is {}", folder.c_str(), count,
           kMostMicroBatches);
  const World world = World::of(rootOf(replay.program), timeoutSeconds);
  world.together([&] {
    replay.microBatches = readBatches(batchesFile(folder, world.rank()), replay.program, count);
  });
  return replay;
}

} // namespace ingot
