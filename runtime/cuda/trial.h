// Runs a library's kernel and our plain one on generated operands, in the arena, and compares them.
#pragma once

#include "runtime/cuda/memory.h"

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace ingot::cuda {

class TrialRunner;

/// One problem that a library offers kernels for, on the buffers of a command that has it. The
/// functions put work on the GPU's compute stream.
struct Trial {
  struct Operand {
    format::Buffer buffer;
    format::Element element;
    /// The value of every element, as for a scale or a seed. Without one, the values are generated,
    /// and lie in [-1, 1].
    std::optional<double> constant = {};
  };

  /// An element may differ from the plain kernel's by a few of its own roundings, and by a part of
  /// the root mean square of all elements that follows from these numbers.
  struct Result {
    format::Buffer buffer;
    format::Element element;
    /// The length of the f32 sum behind an element.
    int64_t terms = 1;
    /// A further part, for a kernel that rounds values on the way.
    double noise = 0;
  };

  struct Candidate {
    /// One line that tells it from the others, and is the same in every process.
    std::string name;
    /// Why it is a makeshift, for the report if it is chosen.
    std::string remark = {};
  };

  /// With its version: "cuBLASLt 13.1.0".
  std::string library;
  /// One line with all that the candidates and their bits depend on, besides the GPU and `library`.
  /// It holds nothing that a plan changes, or the choice would depend on the plan.
  std::string problem;
  /// For messages: "the matmul 1 x bf16 [768,512] x [512,128]".
  std::string title;
  std::vector<Operand> operands = {};
  std::vector<Result> results = {};
  /// In the order of preference. There may be none.
  std::vector<Candidate> candidates = {};
  /// Optional: completes the operands after they are generated, as a forward pass does for a
  /// backward pass.
  std::function<void()> prepare = {};
  /// False if the library refuses. It must write only the results and the workspace, and a warm-up
  /// runs it on whatever the arena holds.
  std::function<bool(size_t candidate)> run = {};
  /// Optional: likewise runs the candidate's other forms, which may load code of their own.
  std::function<bool(size_t candidate)> warmUp = {};
  /// It must write only the results and transient buffers.
  std::function<void()> runPlain = {};
  /// Optional: a further demand on a candidate. Returns what is wrong, as in "gives other bits when
  /// it adds", or nothing.
  std::function<std::string(size_t candidate, TrialRunner& runner)> examine = {};
};

/// It overwrites a trial's buffers, which may be state.
class TrialRunner {
public:
  enum class Values : uint8_t {
    /// Multiples of 1/4 without 0, which every format holds. Their sums are exact in any order, so
    /// that one lost term shows.
    coarse,
    /// With full mantissas, so that the order of a sum shows.
    fine,
  };

  /// What the host keeps of a buffer.
  struct Reading {
    /// Of all its bytes.
    uint64_t checksum = 0;
    /// Evenly spaced elements: all, up to `kMostSamples`.
    std::vector<float> samples = {};
  };
  static constexpr uint64_t kMostSamples = uint64_t{1} << 22U;

  TrialRunner(const Arena& arena, Transfers& transfers, CUstream stream)
      : arena_(arena), transfers_(transfers), stream_(stream) {}

  /// Sets the results to zero, and then generates the operands.
  void generate(const Trial& trial, Values values);
  void generateOperands(const Trial& trial, Values values);
  void generate(const Trial::Operand& operand, Values values, uint64_t seed);
  void fill(const format::Buffer& buffer, unsigned char byte) const;
  Reading read(const format::Buffer& buffer, format::Element element);
  /// One for each result.
  std::vector<Reading> read(const Trial& trial);

  /// The plain kernel's results on coarse operands.
  std::vector<Reading> expectedOf(const Trial& trial);
  /// What keeps a candidate that runs from being admitted; empty if nothing does.
  std::string faultOf(const Trial& trial, size_t candidate, const std::vector<Reading>& expected);
  /// The mean time of `work`, on whatever the arena holds.
  double milliseconds(const std::function<void()>& work, int repeats) const;
  /// Throws an Error after a kernel's fault.
  void wait() const { driver().streamSynchronize(stream_); }
  bool hasFaulted() const { return driver().streamSynchronize.attempt(stream_) != CUDA_SUCCESS; }

private:
  const Arena& arena_;
  Transfers& transfers_;
  CUstream stream_;
};

} // namespace ingot::cuda
