#include "importer/forward.h"

#include "importer/calls/op.h"
#include "importer/tracer.h"
#include "runtime/base/refuse.h"

#include <ingot/checks.h>

#include <algorithm>
#include <ranges>

namespace ingot::importer {

namespace {

/// The first call behind the outputs of which `isWanted` holds, or null.
const Call* findBehind(const Forward& forward, const std::function<bool(const Call&)>& isWanted) {
  std::set<const Call*> seen;
  for (std::vector<Value> open = forward.outputs; !open.empty();) {
    const Call* call = open.back().origin;
    open.pop_back();
    if (!call || !seen.insert(call).second)
      continue;
    if (isWanted(*call))
      return call;
    std::ranges::copy(call->operands(), std::back_inserter(open));
  }
  return nullptr;
}

void addAssertions(Context& context, std::vector<Tensor>& outputs) {
  const auto first =
      std::ranges::find_if(outputs, [](const Tensor& x) { return x.dtype() != boolean; });
  for (const auto& [holds, message, here] : std::exchange(context.assertions, {}))
    if (first != outputs.end())
      *first = checked(*first, holds, message, here);
}

Forward traceOnce(Context& context, Weights& weights, const pt2::Archive& archive,
                  const ExportedProgram& program, const std::map<std::string, Value>& inputs) {
  Refusals refusals;
  Tracer tracer(context, refusals);
  Tracer::Slots slots;
  // Tied tensors have one path, and so one slot.
  std::map<std::string, std::pair<Slot*, Forward::Update>> stored;
  for (const ExportedProgram::Input& input : program.inputs) {
    const CallSite site(program.firstLine());
    if (input.role == ExportedProgram::Role::input) {
      slots[input.name] = tracer.newSlot(inputs.at(input.name), program.graph.metaOf(input.name));
      continue;
    }
    const pt2::StoredTensor& tensor = storedIn(archive, input.stored);
    auto& [slot, update] = stored[tensor.path];
    if (!slot) {
      update = {tensor.name, weights.valueOf(archive, input)};
      slot = tracer.newSlot(update.state, tensor);
    }
    slots[input.name] = slot;
  }
  tracer.run(program.graph, slots);
  refusals.report(archive.file());

  const CallSite site(program.lastLine());
  Forward forward;
  for (const std::string& name : program.outputs)
    if (const Value& output = slotOf(slots, name).read(); !output.isEmpty()) {
      forward.outputs.push_back(output);
      forward.tensors.push_back(output.whole());
    }
  addAssertions(context, forward.tensors);
  for (const auto& [name, value] : program.updates)
    if (const auto found = stored.find(storedIn(archive, name).path); found != stored.end())
      found->second.first->write(slotOf(slots, value).read(), false);
  for (auto& [slot, update] : std::views::values(stored)) {
    update.value = slot->read();
    if (!update.value.is(update.state))
      forward.updates.push_back(update);
  }
  return forward;
}

} // namespace

Forward traceForward(Context& context, Weights& weights, const pt2::Archive& archive,
                     const ExportedProgram& program, const std::map<std::string, Value>& inputs) {
  const std::vector<Context::Assertion> earlier = context.assertions;
  Forward forward = traceOnce(context, weights, archive, program, inputs);
  bool changesConstants = false;
  for (const Forward::Update& update : forward.updates) {
    if (madeBy(update.state, "parameter"))
      refuse("{}: the module changes its parameter '{}' in `forward`, which only an optimizer "
             "may do; register it as a buffer",
             archive.file().filename().string(), update.name);
    if (madeBy(update.state, "constant")) {
      weights.keep(archive, storedIn(archive, update.name));
      changesConstants = true;
    }
  }
  // No step uses the ops of the first pass, so they cost nothing later.
  if (!changesConstants)
    return forward;
  context.assertions = earlier;
  return traceOnce(context, weights, archive, program, inputs);
}

std::string whyOnlyForTraining(const Forward& forward) {
  constexpr std::string_view kAdvice = "export the module again after eval(), and give that as "
                                       "--eval-model, or as ImportOptions::evaluation";
  if (const Call* random =
          findBehind(forward, [](const Call& call) { return call.op.kind == Kind::random; }))
    return fmt::format("{}:{} draws random numbers with {}; {}", random->here.file_name(),
                       random->here.line(), random->name(), kAdvice);
  std::map<const Call*, std::string> updated;
  for (const Forward::Update& update : forward.updates)
    for (Value value = update.value;; value = value.origin->operands().back()) {
      if (!value.origin->operands().empty() && !value.origin->followsMode)
        updated[value.origin] = update.name;
      if (!madeBy(value, "change"))
        break;
    }
  const Call* used = findBehind(forward, [&](const Call& call) { return updated.contains(&call); });
  return used ? fmt::format("the module updates '{}' and then uses it; {}", updated[used], kAdvice)
              : "";
}

std::string whyNotForEvaluation(const Forward& forward) {
  const Call* call = findBehind(forward, [](const Call& each) { return each.followsMode; });
  return call ? fmt::format("the export for evaluation runs {} as in training, at {}:{}; export "
                            "the module after eval(), and let that line follow `self.training`",
                            call->name(), call->here.file_name(), call->here.line())
              : "";
}

} // namespace ingot::importer
