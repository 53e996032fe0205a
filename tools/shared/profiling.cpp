#include "tools/shared/profiling.h"

#include "runtime/base/unicode.h"
#include "tools/shared/note.h"
#include "tools/shared/outputs.h"

namespace ingot::cli {

namespace {

constexpr const char* kDefaultTrace = "ingot-trace.json";
constexpr int kDefaultRows = 20;
constexpr int64_t kStepsForReport = 10;

} // namespace

FlagGroup ProfileFlags::group() {
  const auto setTrace = [this](const std::string& file) {
    // A configuration file may hold it as a switch.
    if (file != "false")
      trace = file.empty() || file == "true" ? kDefaultTrace : file;
  };
  return {"Profile",
          {
              outputFlag({"--profile", "[FILE]",
                          fmt::format("Times kernels and layers, and writes a trace (default: {})",
                                      kDefaultTrace),
                          setTrace, Arity::optional},
                         trace, kTraceOutput),
              {"--profile-rows", "N",
               fmt::format("Rows in each of its tables, or 0 for all (default: {})", kDefaultRows),
               whole(rows, 0)},
          }};
}

void ProfileFlags::check() const {
  if (rows && trace.empty())
    throw InputError("--profile-rows shortens the tables of a profile, so it needs --profile");
}

void Profiling::beforeSteps(Trainer& trainer, int64_t stepsLeft) {
  if (stepsLeft <= 1)
    afterStep(trainer);
}

void Profiling::afterStep(Trainer& trainer) {
  const bool isAskedFor = !flags_.trace.empty();
  if (!steps_ && (isAskedFor || isForReport_)) {
    trainer.startProfile();
    steps_ = 0;
  } else if (steps_ && ++*steps_ == kStepsForReport && !isAskedFor) {
    finish(trainer);
  }
}

const std::optional<Profile>& Profiling::finish(Trainer& trainer) {
  if (steps_ && !profile_)
    profile_ = trainer.stopProfile();
  return profile_;
}

void Profiling::print(bool json) const {
  if (flags_.trace.empty() || !profile_ || !isSpeaker())
    return;
  fmt::print(json ? stderr : stdout, "{}\n",
             printable(toString(*profile_, flags_.rows.value_or(kDefaultRows))));
  writeTrace(*profile_, flags_.trace);
  note("wrote '{}', which https://ui.perfetto.dev opens", flags_.trace);
}

} // namespace ingot::cli
