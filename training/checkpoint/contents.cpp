#include "training/checkpoint/contents.h"

#include "runtime/program/partition.h"
#include "runtime/program/reader.h"

#include <algorithm>
#include <optional>

namespace ingot::checkpoint {

namespace {

using format::Purpose;
using format::Role;

/// The kind of a state that means something between two steps.
std::optional<Kind> lastingKind(const format::State& state) {
  if (state.role() == Role::Parameter)
    return Kind::parameter;
  if (state.role() == Role::User)
    return Kind::state;
  if (state.role() != Role::Optimizer || state.purpose() == Purpose::Pending)
    return std::nullopt;
  return state.purpose() == Purpose::None ? Kind::optimizer : Kind::scaler;
}

/// Whether a step's micro-batches add to the state. An input's gradient and the outputs are no
/// sums: they are the last micro-batch's, which a partial step has yet to run.
bool isSum(const format::State& state) {
  return (state.role() == Role::Gradient && state.parameter() >= 0) ||
         state.purpose() == Purpose::LossSum || state.purpose() == Purpose::Count ||
         state.purpose() == Purpose::Pending;
}

} // namespace

std::string_view toString(Kind kind) {
  constexpr std::array kNames = {"parameter", "state", "optimizer", "scaler", "partial"};
  return kNames.at(static_cast<size_t>(kind));
}

std::vector<SavedState> savedStates(const format::Program& program, const format::Step* partial) {
  std::vector<SavedState> saved;
  for (const format::State* state : items(program.states())) {
    const bool isPartial = state->step() >= 0 && program.steps()->Get(state->step()) == partial;
    if (const auto kind = isPartial && isSum(*state) ? Kind::partial : lastingKind(*state)) {
      saved.push_back(
          {state, {state->tensor()->name()->str(), wholeType(*state), wholeShape(*state)}, *kind});
    }
  }
  std::ranges::sort(saved, {}, [](const SavedState& each) {
    return std::pair(each.kind, std::string_view(each.tensor.name));
  });
  return saved;
}

bool isScalerSetting(std::string_view name) {
  constexpr std::array kSettings = {"loss_scale",     "scale_growth",     "scale_backoff",
                                    "scale_interval", "scale_hysteresis", "scale_min",
                                    "scale_max"};
  return std::ranges::find(kSettings, name) != kSettings.end();
}

} // namespace ingot::checkpoint
