// What is known of a tensor's elements as a graph is built, and what is checked as it runs.
#pragma once

#include <ingot/tensor.h>

#include <optional>
#include <string_view>
#include <vector>

namespace ingot {

/// The elements of a tensor that depends on no input, state or random number, in row-major order.
/// Nothing for any other, and where it or a tensor behind it has more than `mostElements`.
std::optional<std::vector<double>> constantValue(const Tensor& x, int64_t mostElements = 1 << 24,
                                                 Here here = Here::current());

/// The f32 or i32 `x`. Whatever computes it fails at run time with `message`, as with a bad index,
/// unless all of the boolean `holds` is true.
Tensor checked(const Tensor& x, const Tensor& holds, std::string_view message,
               Here here = Here::current());

} // namespace ingot
