// Where the time of a step goes.
//
//   trainer.step(batch);          // the first step touches its memory, and is slow
//   trainer.startProfile();
//   for (...) trainer.step(batch);
//   const Profile profile = trainer.stopProfile();
//   std::cout << toString(profile);
//   writeTrace(profile, "trace.json");
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

/// A transfer is a collective, or a copy between a GPU and its host. What is recomputed for the
/// backward pass belongs to it.
enum class StepPart : uint8_t { forward, backward, update, transfer };
inline constexpr size_t kStepParts = 4;

std::string_view toString(StepPart part);

/// A mean over the steps.
struct ProfileCost {
  ProfileCost& operator+=(const ProfileCost& other);

  double calls = 0;
  /// Calls that share a launch have equal parts of it.
  double launches = 0;
  /// The share of the wall time: the time of all threads over their number.
  double milliseconds = 0;
  /// The part of `milliseconds` in which threads waited for the call to end, or a GPU for it to
  /// start.
  double idleMilliseconds = 0;
  /// As in `Plan`: the flops of matmul and attention, and the bytes of each operand once.
  double flops = 0;
  double bytes = 0;
};

/// One call in the program, or the sum of several. In a sum the source line is the costliest
/// call's, and `layer` has a '*' wherever the paths differ.
struct ProfileRow {
  /// As `CompileOptions::dumpIr` names its file; or a library, or a collective.
  std::string kernel;
  /// "matmul", "attention", "loop", ...
  std::string kind;
  std::string shape;
  StepPart part = StepPart::forward;
  std::string layer;
  std::string file;
  int line = 0;
  ProfileCost cost = {};
};

/// A layer, or equal layers whose paths differ only in their numbers.
struct LayerProfile {
  std::string path;
  std::string file;
  int line = 0;
  ProfileCost cost = {};
  /// By StepPart.
  std::array<double, kStepParts> milliseconds = {};
};

/// What the device can do at best.
struct Ceilings {
  /// The peak rate for the program's matrix products. On a CPU, multiply-adds from registers:
  /// `bf16Gflops` if `usesBf16`, and otherwise in f32.
  double gflops = 0;
  /// The memory bandwidth. On a CPU, what a copy that misses every cache reads and writes.
  double gigabytesPerSecond = 0;
  /// Empty if the ceilings were measured. Otherwise the GPU whose data sheet gives them.
  std::string dataSheet = {};
  /// The rate of a CPU's bf16 dot products, or 0 if it has none, and whether the program uses them.
  double bf16Gflops = 0;
  bool usesBf16 = false;
};

/// A rank's mean step, in milliseconds.
struct RankProfile {
  double step = 0;
  /// These three add up to the step on a CPU, with `transfers`. On a GPU they do so alone, since
  /// its transfers and its host's kernels run beside the others.
  double busy = 0;
  double idle = 0;
  double outside = 0;
  double transfers = 0;
};

struct TraceEvent {
  int rank = 0;
  /// A position in `Profile::tracks`.
  int track = 0;
  /// A position in `Profile::calls`; -1 for a whole step.
  int call = -1;
  /// From the start of the profile.
  double startMicroseconds = 0;
  double microseconds = 0;
};

/// On several ranks, the costs are this rank's, and rank 0 has the events of all.
struct Profile {
  int64_t steps = 0;
  /// "cpu" or "cuda".
  std::string device;
  int threads = 1;
  int rank = 0;
  Ceilings ceilings;
  /// By rank.
  std::vector<RankProfile> ranks;
  ProfileCost total;

  /// In the order of the program.
  std::vector<ProfileRow> calls;
  /// Sums of the calls, the costliest first. The first two keep the parts of the step apart.
  std::vector<ProfileRow> kinds;
  std::vector<ProfileRow> kernels;
  std::vector<LayerProfile> layers;

  /// The threads or streams, and then one for whole steps.
  std::vector<std::string> tracks;
  std::vector<TraceEvent> events;
};

/// Tables by kind, kernel and layer, of at most so many `rows` each; 0 stands for all.
std::string toString(const Profile& profile, int rows = 20);

/// Writes the events as Chrome's JSON, which Perfetto opens. The member "ingot" has the tables.
void writeTrace(const Profile& profile, const std::filesystem::path& file);

} // namespace ingot
