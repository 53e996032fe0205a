#pragma once

#include <ingot/program.h>

#include <span>
#include <string>

namespace ingot::gpu_check {

/// The program with other code for some kernels. Each of `stems` is a path that ends in a kernel's
/// name; the code is in STEM.cubin and STEM.ptx.
Program withKernels(const Program& program, std::span<const std::string> stems);

} // namespace ingot::gpu_check
