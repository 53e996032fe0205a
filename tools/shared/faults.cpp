#include "tools/shared/faults.h"

#include "runtime/base/unicode.h"
#include "tools/shared/note.h"

namespace ingot::cli {

FlagGroup FaultFlags::group() {
  return {"Faults",
          {
              {"--max-skips", "N",
               fmt::format("Skipped steps in a row that end the run (default: {})",
                           TrainerOptions().maxSkips),
               whole(maxSkips, 1)},
              {"--blame", "", "Traces the first skipped step to its line, and goes on",
               toggle(blame), Arity::none},
              {"--replay",
               "DIR",
               "Saves such a step here, for `ingot blame`",
               text(replay),
               Arity::one,
               {&replay, Replay::checkFolder, /*isFolder=*/true}},
          }};
}

void handleFault(const std::function<Replay()>& capture, const Examiner& examiner,
                 const FaultFlags& flags, const std::string& out) {
  bool isExplained = false;
  try {
    if (examiner) {
      note("{}", printable(examiner(capture())));
      isExplained = true;
    }
  } catch (const Error& error) {
    note("cannot look inside the step here: {}", error.what());
  }
  if (isExplained && flags.replay.empty())
    return;
  const std::string fallback = out.empty() ? "ingot-replay" : out + "/replay";
  const std::string& folder = flags.replay.empty() ? fallback : flags.replay;
  try {
    capture().save(folder);
    note("saved the step; `ingot blame '{}'` traces it to its line", folder);
  } catch (const Error& error) {
    note("cannot save the step: {}", error.what());
  }
}

} // namespace ingot::cli
