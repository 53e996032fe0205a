#pragma once

#include "ir/module.h"

#include <cstdint>
#include <vector>

namespace ingot::codegen {

/// The device's transient bytes that are in use during a launch.
struct Occupancy {
  int64_t total() const { return saved + temporary; }

  /// Activations that are saved for the backward pass, and all other values.
  int64_t saved = 0;
  int64_t temporary = 0;
};

/// For each launch of an entry point with a memory plan.
std::vector<Occupancy> occupancyOf(ir::Function entry);

} // namespace ingot::codegen
