// Which of a program's states a checkpoint holds. Their names and whole shapes are the same under
// every plan, and that is all that a checkpoint knows of them.
#pragma once

#include "runtime/format/format.h"

#include <ingot/program.h>

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace ingot::checkpoint {

enum class Kind : uint8_t {
  parameter,
  /// A state that the user declared.
  state,
  optimizer,
  /// The loss scaler's counters, which only a program that scales its loss has.
  scaler,
  /// A sum over the micro-batches of a partial step, such as a gradient.
  partial,
};

inline constexpr std::array kKinds = {Kind::parameter, Kind::state, Kind::optimizer, Kind::scaler,
                                      Kind::partial};

using ingot::toString;
std::string_view toString(Kind kind);
inline bool isWeight(Kind kind) { return kind == Kind::parameter || kind == Kind::state; }

struct SavedState {
  const format::State* state;
  /// With the whole shape.
  TensorInfo tensor;
  Kind kind;
};

/// The states to save, by kind and then by name. `partial` is the step that has run in part, if
/// any.
std::vector<SavedState> savedStates(const format::Program& program, const format::Step* partial);

/// Whether a hyperparameter is one that only a program that scales its loss has.
bool isScalerSetting(std::string_view name);

} // namespace ingot::checkpoint
