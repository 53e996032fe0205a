// Ways to look inside a training step. `blame` and `diagnose` compile the step again and run it one
// op at a time on its own kind of device, so a program that trains pays nothing for them. On
// several ranks, all make the call together.
#pragma once

#include <ingot/program.h>
#include <ingot/replay.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

/// What a tensor holds.
struct Contents {
  int64_t nonFinite() const { return nans + positiveInfinities + negativeInfinities; }
  bool operator==(const Contents&) const = default;

  DType dtype = f32;
  int64_t elements = 0;
  /// The range of the finite elements; 0 if there is none.
  float least = 0;
  float greatest = 0;
  int64_t zeros = 0;
  int64_t nans = 0;
  int64_t positiveInfinities = 0;
  int64_t negativeInfinities = 0;
};

/// The first op that made an infinity or a NaN which reached the loss, a gradient or a new weight.
struct Blame {
  enum class Phase : uint8_t { forward, backward, update };

  /// Such as "matmul"; "cast" rounds to 16 bits. What was not finite from the start is
  /// "input 'x'", "parameter 'w'" or "state 's'".
  std::string op;
  /// An op of the backward pass has the file, line and path of its forward op.
  std::string file;
  unsigned line = 0;
  std::string path;
  Phase phase = Phase::forward;
  /// From 1.
  int64_t step = 0;
  /// From 0, over all ranks.
  int microBatch = 0;
  int rank = 0;
  float lossScale = 1;
  Contents result;
  /// The floating-point tensors that it read.
  std::vector<Contents> inputs;
  /// Regions for `CompileOptions::fp32` with which the step has run soundly, near the op. Empty if
  /// 16 bits are not the cause.
  std::vector<std::string> fp32;
};

struct BlameOptions {
  /// Searches for `Blame::fp32`, which compiles the step several times.
  bool findCure = true;
};

/// Nothing if the loss, the gradients and the new weights are all finite.
std::optional<Blame> blame(const Replay& replay, const BlameOptions& options = {});
/// Several lines, which read like a compiler's error.
std::string toString(const Blame& blame);
inline std::string toString(const std::optional<Blame>& found) {
  return found ? toString(*found) : "the step's loss and gradients are finite";
}

/// How a layer fares in 16 bits. An error is the norm of the difference from fp32 over the norm in
/// fp32, on a sample of a large tensor's elements.
struct LayerHealth {
  /// Its path or, for ops outside any layer, their line. Either names a region for
  /// `CompileOptions::fp32`.
  std::string name;
  /// The error of its output, and by how much that exceeds the errors of its inputs.
  double error = 0;
  double addedError = 0;
  /// The error of its parameters' gradients.
  double gradientError = 0;
  /// The greatest finite magnitude that it holds in 16 bits, forward or backward.
  double largest = 0;
  /// Elements that became infinite here.
  int64_t overflows = 0;
  /// The share of its 16-bit gradients that were flushed to zero.
  double flushed = 0;
};

struct Diagnosis {
  DType precision = f16;
  /// The replay's loss scale, halved as the scaler would until the step is not skipped.
  float lossScale = 1;
  float loss = 0;
  float fp32Loss = 0;
  /// Layers that overflow come first, and then the greatest `addedError + flushed`.
  std::vector<LayerHealth> layers;
};

/// Runs this rank's first micro-batch in the program's 16-bit precision and in fp32, and compares.
Diagnosis diagnose(const Replay& replay);

/// As in `CompileOptions`. The dump holds the other options.
struct DumpOptions {
  std::string arch = {};
  std::string hostArch = {};
  std::filesystem::path dumpIr = {};
  bool bufferReuse = true;
  bool verifyPasses = false;
  /// Overrides the dump's metadata, key by key.
  Metadata metadata = {};
};

/// Runs the passes that follow a file of `CompileOptions::dumpIr`, which may have been edited.
Program compileDump(const std::filesystem::path& file, const DumpOptions& options = {});

} // namespace ingot
