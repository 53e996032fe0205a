#pragma once

#include <cfenv>

namespace ingot::cpu {

/// While it lives, the thread rounds to nearest, takes subnormal operands and results as zero and
/// traps nothing, whatever the host program has chosen: otherwise a result would depend on the
/// thread that computed it. Conversions to and from f16 keep that type's subnormals.
class KernelFloatMode {
public:
  KernelFloatMode();
  KernelFloatMode(const KernelFloatMode&) = delete;
  KernelFloatMode& operator=(const KernelFloatMode&) = delete;
  ~KernelFloatMode();

private:
  std::fenv_t saved_ = {};
};

} // namespace ingot::cpu
