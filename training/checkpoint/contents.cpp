#include "training/checkpoint/contents.h"

#include "runtime/program/partition.h"
#include "runtime/program/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

namespace ingot::checkpoint {

namespace {

/// Where a step sums the new values of the user's states that depend on its inputs.
constexpr std::string_view kPending = "/optimizer/$pending/";

/// The kind of a state that means something between two steps.
std::optional<Kind> lastingKind(const format::State& state) {
  const std::string_view name = text(state.tensor()->name());
  if (state.role() == format::Role::Parameter)
    return Kind::parameter;
  if (state.role() == format::Role::User)
    return Kind::state;
  if (state.role() != format::Role::Optimizer || name.find(kPending) != std::string_view::npos)
    return std::nullopt;
  const bool isCounter =
      name.ends_with("/optimizer/$overflows") || name.ends_with("/optimizer/$clean");
  return isCounter ? Kind::scaler : Kind::optimizer;
}

/// What a step's micro-batches add to. An input's gradient and the outputs are not among it: they
/// are the last micro-batch's, which a partial step has yet to run.
std::set<const format::State*> sumsOf(const format::Program& program, const format::Step& step) {
  std::set<const format::State*> sums;
  for (const format::NamedState* gradient : items(step.gradients())) {
    const format::State* owner = findState(program, text(gradient->name()));
    if (owner && owner->role() == format::Role::Parameter)
      sums.insert(program.states()->Get(gradient->state()));
  }
  for (const format::NamedState* report : items(step.reports())) {
    if (text(report->name()) == "loss_sum" || text(report->name()).starts_with("count/"))
      sums.insert(program.states()->Get(report->state()));
  }
  const std::string pending = fmt::format("${}{}", text(step.name()), kPending);
  for (const format::State* state : items(program.states())) {
    if (text(state->tensor()->name()).starts_with(pending))
      sums.insert(state);
  }
  return sums;
}

} // namespace

std::string_view toString(Kind kind) {
  constexpr std::array kNames = {"parameter", "state", "optimizer", "scaler", "partial"};
  return kNames.at(static_cast<size_t>(kind));
}

std::vector<SavedState> savedStates(const format::Program& program, const format::Step* partial) {
  const auto sums = partial ? sumsOf(program, *partial) : std::set<const format::State*>();
  std::vector<SavedState> saved;
  for (const format::State* state : items(program.states())) {
    if (const auto kind = sums.contains(state) ? Kind::partial : lastingKind(*state)) {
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
  // A group's own decay is "<group>/weight_decay", and a group may have any name.
  return name == "loss_scale" || (name.starts_with("scale_") && !name.ends_with("/weight_decay"));
}

} // namespace ingot::checkpoint
