#include "tools/shared/run_folder.h"

#include "tools/shared/note.h"
#include "tools/shared/outputs.h"

#include <ingot/token_ids.h>

#include <ingot/model_metadata.h>

namespace ingot::cli {

namespace {

void checkRunFolder(const std::filesystem::path& out) {
  if (isPretrainedFolder(out))
    throw InputError(fmt::format("--out '{}' is a Hugging Face folder, whose own weights would "
                                 "pass for the run's; name another folder",
                                 out.string()));
}

} // namespace

void checkNotDiverged(const std::string& weights) {
  std::error_code unknown;
  if (std::filesystem::is_regular_file(weights, unknown) || isPretrainedFolder(weights))
    return;
  const std::filesystem::path checkpoint = describeCheckpoint(weights).path;
  const bool isRun = !isSameFile(checkpoint, weights);
  const KeptCheckpoints kept =
      keptCheckpoints(isRun ? std::filesystem::path(weights) : folderOf(weights));
  const std::filesystem::path name =
      isRun ? checkpoint.filename() : std::filesystem::canonical(weights).filename();
  // The names have the order of their steps.
  if (name > kept.lastSound.filename() && name <= kept.lastDiverged.filename())
    throw InputError(fmt::format("'{}' has diverged, and gives a loss that is not finite; {}",
                                 checkpoint.string(),
                                 kept.lastSound.empty() ? "train again at a lower --lr"
                                                        : fmt::format("the last sound one is '{}'",
                                                                      kept.lastSound.string())));
}

Flag trainedWeightsFlag(std::string& path) {
  Flag flag = weightsFlag(path);
  flag.yieldsTo = "--out";
  return flag;
}

Flag weightsFlag(std::string& path) {
  return {"--weights", "PATH",
          "Of a checkpoint, a run, a Hugging Face folder or a safetensors file", text(path)};
}

FlagGroup CheckpointFlags::group() {
  return {"Checkpoints",
          {
              {"--out",
               "DIR",
               "Saves here at the end, on a signal and after an error",
               text(out),
               Arity::one,
               {&out, checkRunFolder, /*isFolder=*/true}},
              {"--save-every", "N", "Also saves every N steps", whole(saveEvery, 0)},
              {"--keep", "N",
               fmt::format("Keeps the newest N, and the best; 0: all (default: {})",
                           FolderOptions().keep),
               whole(keep, 0)},
              {"--resume", "", "Goes on from the newest whole checkpoint in --out, if any",
               toggle(resume), Arity::none},
              weightsFlag(weights),
          }};
}

void CheckpointFlags::check() const {
  const auto needsOut = [this](bool isGiven, const char* flag) {
    if (isGiven && out.empty())
      throw InputError(fmt::format("{} needs --out, the folder for the checkpoints", flag));
  };
  needsOut(saveEvery.value_or(0) > 0, "--save-every");
  needsOut(keep.has_value(), "--keep");
  needsOut(resume, "--resume");
  if (!weights.empty() && isSameFile(folderOf(weights), out) &&
      std::filesystem::exists(std::filesystem::path(weights) / "manifest.json"))
    throw InputError(
        fmt::format("--weights '{}' is a checkpoint of this very run; to roll back to "
                    "it, give another --out, or move the later checkpoints out of '{}' "
                    "and --resume without --weights",
                    weights, out));
}

Metadata metadataOfWeights(const std::string& path) {
  std::error_code error;
  if (path.empty() || std::filesystem::is_regular_file(path, error))
    return {};
  if (isPretrainedFolder(path))
    return metadataOfFolder(path, /*hasWeights=*/true);
  const CheckpointInfo checkpoint = describeCheckpoint(path);
  // A run's folder stands for its newest checkpoint, which may be of no use.
  if (!isSameFile(checkpoint.path, path))
    checkNotDiverged(path);
  return originOf(checkpoint);
}

CheckpointFolder openFolder(const CheckpointFlags& flags, double timeoutSeconds) {
  CheckpointFolder folder(flags.out,
                          {.keep = flags.keep.value_or(FolderOptions().keep),
                           .onDamage = [](const std::string& damage) { note("{}", damage); },
                           .timeoutSeconds = timeoutSeconds});
  if (flags.resume)
    return folder;
  if (const std::optional<CheckpointInfo> newest = folder.newest())
    throw InputError(fmt::format("'{}' holds another run's checkpoint, of step {}; add --resume to "
                                 "go on with it, or choose another --out",
                                 flags.out, newest->step));
  return folder;
}

} // namespace ingot::cli
