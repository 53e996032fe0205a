// How every part of the simulated GPU reports a broken rule.
#pragma once

#include <cuda.h>
#include <fmt/format.h>

#include <string>

namespace ingot::sim {

struct Fault {
  CUresult error;
  std::string message;
};

template <class... Arguments>
[[noreturn]] void fail(CUresult error, fmt::format_string<Arguments...> format,
                       Arguments&&... arguments) {
  throw Fault{error, fmt::format(format, std::forward<Arguments>(arguments)...)};
}

} // namespace ingot::sim
