#include "runtime/cpu/float_mode.h"

#include <cstdint>

#if defined(__x86_64__)
#include <pmmintrin.h>
#endif

namespace ingot::cpu {

KernelFloatMode::KernelFloatMode() {
  std::fegetenv(&saved_);
  std::fesetenv(FE_DFL_ENV);
#if defined(__x86_64__)
  _mm_setcsr(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#else
  constexpr uint64_t kFlushToZero = uint64_t{1} << 24U;
  asm volatile("msr fpcr, %0" : : "r"(kFlushToZero));
#endif
}

KernelFloatMode::~KernelFloatMode() { std::fesetenv(&saved_); }

} // namespace ingot::cpu
