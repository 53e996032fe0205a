// Kernels that use AVX-512's bf16 instructions promise the bits of kernels that do not. That rests
// on a model of the instructions, which is held against the CPU before any kernel uses them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ingot::cpu {

/// The name of these instructions among a program's features.
inline constexpr std::string_view kBf16Feature = "avx512bf16";

struct Bf16Instructions {
  using Vector = std::array<uint32_t, 16>;

  /// `vdpbf16ps`. The model: two FMAs in the kernels' floating-point mode, the upper halves first.
  Vector (*dot)(const Vector& sums, const Vector& a, const Vector& b);
  /// `vcvtneps2bf16`, into the lower halves. The model: subnormals to zero, the rest to nearest
  /// even.
  Vector (*narrow)(const Vector& x);
};

/// Tries some thousand cases, around every edge of the formats. It takes under a millisecond.
bool matchesModel(const Bf16Instructions& instructions);

/// Whether this CPU has the instructions, and they match the model.
bool hasExactBf16();
/// Whether they are also quicker than FMAs: on Intel's CPUs they have half the rate.
bool hasFastBf16();

} // namespace ingot::cpu
