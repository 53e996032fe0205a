#include "tools/cli/run_folder.h"

#include "tools/cli/model_metadata.h"
#include "tools/cli/note.h"
#include "tools/cli/text.h"

namespace ingot::cli {

Flag weightsFlag(std::string& path) {
  return {"--weights", "PATH",
          "Of a checkpoint, a run, a Hugging Face folder or a safetensors file", text(path)};
}

FlagGroup CheckpointFlags::group() {
  return {
      "Checkpoints",
      {
          {"--out", "DIR", "Saves here at the end, and on SIGINT, SIGTERM or SIGUSR1", text(out)},
          {"--save-every", "N", "Also saves every N steps", whole(saveEvery, 0)},
          {"--keep", "N",
           fmt::format("Keeps the newest N; 0: all (default: {})", FolderOptions().keep),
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
}

Metadata metadataOfWeights(const std::string& path) {
  std::error_code error;
  if (path.empty() || std::filesystem::is_regular_file(path, error))
    return {};
  if (isPretrainedFolder(path))
    return metadataOfFolder(path, /*hasWeights=*/true);
  return originOf(describeCheckpoint(path));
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
