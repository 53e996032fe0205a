#include "tools/cli/profiling.h"

#include "tools/cli/note.h"
#include "tools/cli/printable.h"

#include <ingot/profile.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <utility>

namespace ingot::cli {

namespace {

namespace fs = std::filesystem;

constexpr const char* kDefaultTrace = "ingot-trace.json";
constexpr int kDefaultRows = 20;

bool isWritable(const fs::path& file) {
  std::error_code unknown;
  if (fs::exists(file, unknown))
    return !fs::is_directory(file, unknown) && access(file.c_str(), W_OK) == 0;
  return access((file.parent_path() / ".").c_str(), W_OK) == 0;
}

bool holdsOtherThanATrace(const fs::path& file) {
  constexpr std::string_view kStart = R"({"traceEvents")";
  if (!fs::is_regular_file(file) || fs::is_empty(file))
    return false;
  std::string start(kStart.size(), ' ');
  std::ifstream(file).read(start.data(), std::ssize(start));
  return start != kStart;
}

} // namespace

FlagGroup ProfileFlags::group() {
  const auto setTrace = [this](const std::string& file) {
    // A configuration file may hold it as a switch.
    if (file != "false")
      trace = file.empty() || file == "true" ? kDefaultTrace : file;
  };
  return {
      "Profile",
      {
          {"--profile", "[FILE]",
           fmt::format("Times kernels and layers, and writes a trace (default: {})", kDefaultTrace),
           setTrace, Arity::optional},
          {"--profile-rows", "N",
           fmt::format("Rows in each of its tables, or 0 for all (default: {})", kDefaultRows),
           whole(rows, 0)},
      }};
}

void ProfileFlags::check(const std::string& log) const {
  if (rows && trace.empty())
    throw InputError("--profile-rows shortens the tables of a profile, so it needs --profile");
  if (trace.empty() || !isSpeaker())
    return;
  if (!isWritable(trace))
    throw InputError(fmt::format("--profile '{}' cannot be written", trace));
  // The name is optional, so an input may follow the flag by accident.
  if (holdsOtherThanATrace(trace) ||
      (!log.empty() && fs::weakly_canonical(log) == fs::weakly_canonical(trace)))
    throw InputError(fmt::format("--profile '{}' would overwrite a file that is no trace", trace));
}

void Profiling::beforeSteps(Trainer& trainer, int64_t stepsLeft) {
  if (stepsLeft <= 1)
    afterStep(trainer);
}

void Profiling::afterStep(Trainer& trainer) {
  if (!flags_.trace.empty() && !std::exchange(hasStarted_, true))
    trainer.startProfile();
}

void Profiling::report(Trainer& trainer, bool json) const {
  if (!hasStarted_)
    return;
  const Profile profile = trainer.stopProfile();
  if (!isSpeaker())
    return;
  fmt::print(json ? stderr : stdout, "{}\n",
             printable(toString(profile, flags_.rows.value_or(kDefaultRows))));
  writeTrace(profile, flags_.trace);
  note("wrote '{}', which https://ui.perfetto.dev opens", flags_.trace);
}

} // namespace ingot::cli
