// `ingot blame`

#include "runtime/base/unicode.h"
#include "tools/ingot/commands.h"
#include "tools/shared/json.h"
#include "tools/shared/note.h"
#include "tools/shared/run_flags.h"

#include <ingot/debug.h>

#include <array>

namespace ingot::cli {

namespace {

JsonOutput toJson(const std::optional<Blame>& found) {
  constexpr std::array kPhases = {"forward", "backward", "update"};
  if (!found)
    return JsonOutput::object();
  return {{"op", printable(found->op)},
          {"file", printable(found->file)},
          {"line", found->line},
          {"path", printable(found->path)},
          {"phase", kPhases.at(static_cast<size_t>(found->phase))},
          {"step", found->step},
          {"micro_batch", found->microBatch},
          {"rank", found->rank},
          {"loss_scale", found->lossScale},
          {"fp32", found->fp32}};
}

std::string toText(const std::optional<Blame>& found) {
  return found ? toString(*found) : "the step's loss and gradients are finite";
}

class BlameStep final : public Command {
public:
  std::vector<FlagGroup> flags() override {
    return {{"Arguments", {{"REPLAY", "", "The folder of a step that a run saved", text(folder_)}}},
            jsonFlag(json_),
            {"Run",
             {{"--no-cure", "", "Does not search for an fp32 region that cures the step",
               toggle(noCure_), Arity::none},
              threadsFlag(threads_),
              timeoutFlag(timeout_)}}};
  }

  void run() const override {
    if (folder_.empty())
      throw InputError(
          "no step given; a run saves one with --replay, or ingot-run when it diverges");
    Replay replay = Replay::load(folder_, timeout_);
    replay.threads = threads_;
    const std::optional<Blame> found = blame(replay, {.findCure = !noCure_});
    if (!isSpeaker())
      return;
    if (json_)
      printJson(toJson(found));
    else
      fmt::print("{}\n", printable(toText(found)));
  }

private:
  std::string folder_;
  double timeout_ = kDefaultTimeoutSeconds;
  int threads_ = 0;
  bool noCure_ = false;
  bool json_ = false;
};

} // namespace

std::string describeFault(const Replay& replay) { return toText(blame(replay)); }

std::unique_ptr<Command> blameCommand() { return std::make_unique<BlameStep>(); }

} // namespace ingot::cli
