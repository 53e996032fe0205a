#include "importer/tracer.h"

#include "importer/calls/context.h"
#include "importer/ops/table.h"
#include "runtime/base/refuse.h"

#include <ingot/regions.h>

#include <algorithm>
#include <ranges>

namespace ingot::importer {

namespace {

constexpr Op kStandIn{"refused"};
constexpr Op kStatistics{"statistics"};

/// These only decide the shape, type, device or strides of a result, which the archive records.
constexpr std::string_view kDescriptive[] = {
    "size",   "sizes", "shape",    "output_size", "keepdim",       "dtype",        "layout",
    "device", "copy",  "implicit", "pin_memory",  "memory_format", "non_blocking", "requires_grad"};

bool isRegion(const Node& node) {
  return node.target == kGradientRegion || node.target == kAutocastRegion;
}

/// Whether a node may matter although nothing uses its results.
bool hasEffects(const Node& node) {
  const FoundOp found = findOp(node.target);
  if (found.op)
    return found.isInPlace || found.op->kind == Kind::assertion ||
           std::ranges::count(node.arguments, "running_mean", &NodeArgument::name) > 0 ||
           std::ranges::count(node.arguments, "out", &NodeArgument::name) > 0;
  // Only its schema says what an unknown op changes, and the archive has none.
  return true;
}

/// How many outputs, and nodes that matter, use each name.
std::map<std::string, int> usesIn(const ExportedGraph& graph) {
  std::map<std::string, int> uses;
  for (const std::string& output : graph.outputs)
    ++uses[output];
  const auto isUsed = [&](const std::string& name) { return uses.contains(name); };
  for (const Node& node : std::views::reverse(graph.nodes))
    if (hasEffects(node) || std::ranges::any_of(node.results, isUsed))
      forEachReference(node, [&](const std::string& name) { ++uses[name]; });
  return uses;
}

bool hasGradient(const Call& call) {
  const auto isFloat = [](const pt2::TensorMeta& meta) { return pt2::dtypeOf(meta.type) == f32; };
  return call.mayHaveGradient && std::ranges::any_of(call.results, isFloat);
}

void checkAllArgumentsAreRead(const Call& call) {
  for (const std::string& name : call.unread())
    if (std::ranges::find(kDescriptive, name) == std::end(kDescriptive))
      fail("{} cannot be imported with its argument '{}'", call.name(), name);
}

} // namespace

Slot& slotOf(const Tracer::Slots& slots, const std::string& name) {
  const auto found = slots.find(name);
  if (found == slots.end() || !found->second)
    refuse("the exported program is damaged: nothing gives '{}'", name);
  return *found->second;
}

Slot* Tracer::newSlot(Value value, pt2::TensorMeta meta) {
  return &slots_.emplace_back(std::move(value), std::move(meta));
}

Scope Tracer::scopeOf(const Node& node) const {
  return node.layer.empty() ? context_.root : context_.root / PathPart(node.layer, node.here);
}

void Tracer::run(const ExportedGraph& graph, Slots& slots) {
  const std::map<std::string, int> uses = usesIn(graph);
  const auto isUsed = [&](const std::string& name) { return !name.empty() && uses.contains(name); };
  for (const Node& node : graph.nodes) {
    if (!hasEffects(node) && std::ranges::none_of(node.results, isUsed))
      continue;
    bool lacksOperand = false;
    forEachReference(node, [&](const std::string& name) {
      lacksOperand |= slots.contains(name) && !slots[name];
    });
    const FoundOp found = findOp(node.target);
    try {
      if (isRegion(node))
        runRegion(node, slots);
      else if (!found.op)
        refusals_.addOp(node.target, node.here);
      else if (!lacksOperand)
        runNode(graph, node, found, slots);
      for (const std::string& name : node.results)
        if (isUsed(name) && !slots.contains(name) && refusals_.isEmpty())
          refuse("this result of {} cannot be imported", node.target);
    } catch (const InputError& error) {
      refusals_.addFailure(error.what(), node.here);
    } catch (const std::out_of_range&) {
      refusals_.addFailure(
          fmt::format("the exported program is damaged: the arguments of {} do not fit its tensors",
                      node.target),
          node.here);
    }
    for (const std::string& name : node.results) {
      if (isUsed(name) && !slots.contains(name))
        slots[name] = standIn(graph, name);
      if (isUsed(name) && slots[name] && uses.at(name) > 1)
        slots[name]->read().origin->isShared = true;
    }
  }
}

Slot* Tracer::standIn(const ExportedGraph& graph, const std::string& name) {
  try {
    const pt2::TensorMeta meta = graph.metaOf(name);
    const Value value = elementCount(meta.shape) == 0
                            ? Value::empty(meta.shape)
                            : Value(context_.root.training()).as(pt2::dtypeOf(meta.type));
    return newSlot(context_.adopt(kStandIn, value.expanded(meta.shape)), meta);
  } catch (const InputError&) {
    return nullptr;
  }
}

void Tracer::runRegion(const Node& node, Slots& slots) {
  using Body = std::shared_ptr<const ExportedGraph>;
  const auto holdsBody = [](const NodeArgument& a) {
    return std::holds_alternative<Body>(a.content);
  };
  const auto place = std::ranges::find_if(node.arguments, holdsBody);
  const auto flagAt = [&](std::ptrdiff_t position) {
    const bool* flag = position < place - node.arguments.begin()
                           ? std::get_if<bool>(&node.arguments[position].content)
                           : nullptr;
    return !flag || *flag;
  };
  if (place == node.arguments.end())
    refuse("the exported program is damaged: {} has no body", node.target);
  const ExportedGraph& body = *std::get<Body>(place->content);
  Slots inner;
  for (auto operand = place + 1; const std::string& name : body.inputs) {
    if (operand == node.arguments.end())
      break;
    if (const auto* reference = std::get_if<Reference>(&operand++->content))
      if (slots.contains(reference->name))
        inner[name] = slots[reference->name];
  }

  const auto mayHaveGradient = [](const auto& operand) {
    return operand.second && operand.second->read().origin->mayHaveGradient;
  };
  if (!node.lostGradient.empty() && recordsGradients_ &&
      std::ranges::any_of(inner, mayHaveGradient))
    refusals_.addFailure(node.lostGradient,
                         body.nodes.empty() ? node.here : body.nodes.front().here);

  const bool recorded = recordsGradients_;
  if (node.target == kGradientRegion)
    recordsGradients_ = flagAt(0);
  // With no tensor as its result, an fp32 region rounds nothing as it ends.
  const auto trace = [&] {
    run(body, inner);
    return std::vector<Tensor>();
  };
  if (node.target == kAutocastRegion && !flagAt(2))
    fp32(trace);
  else
    trace();
  recordsGradients_ = recorded;
  for (size_t i = 0; i < std::min(node.results.size(), body.outputs.size()); ++i)
    if (inner.contains(body.outputs[i]))
      slots[node.results[i]] = inner[body.outputs[i]];
}

Call& Tracer::callOf(const ExportedGraph& graph, const Node& node, const Op& op,
                     const Slots& slots) {
  Call& call = context_.calls.emplace_back(context_, op, scopeOf(node));
  call.here = node.here;
  const auto read = [&](const Reference& reference) {
    if (reference.name.empty())
      return Value();
    const Value& value = slotOf(slots, reference.name).read();
    return isUnseen(node) ? detached(context_, value) : value;
  };
  for (const NodeArgument& given : node.arguments) {
    const bool isSelf =
        call.arguments.empty() && (given.name == "input" || given.name == "a" || given.name == "A");
    Argument& argument = call.arguments.emplace_back(Argument{isSelf ? "self" : given.name});
    std::visit(
        [&]<class Content>(const Content& content) {
          if constexpr (std::is_same_v<Content, Reference>) {
            argument.content = read(content);
            if (argument.name == "self")
              call.selfMeta = slotOf(slots, content.name).meta;
          } else if constexpr (std::is_same_v<Content, std::vector<Reference>>) {
            std::vector<Value> values;
            std::ranges::transform(content, std::back_inserter(values), read);
            argument.content = std::move(values);
          } else {
            argument.content = content;
          }
        },
        given.content);
  }
  for (const std::string& name : node.results)
    if (!name.empty())
      call.results.push_back(graph.metaOf(name));
  return call;
}

void Tracer::runNode(const ExportedGraph& graph, const Node& node, const FoundOp& found,
                     Slots& slots) {
  const CallSite site(scopeOf(node), node.here);
  Call& call = callOf(graph, node, *found.op, slots);
  call.isInPlace = found.isInPlace;
  Results results = build(call);
  doubles_.fold(call, results);
  if (!node.lostGradient.empty() && hasGradient(call))
    fail("{}", node.lostGradient);
  const auto slotOfArgument = [&](std::string_view name) -> Slot& {
    call.value(name);
    const auto position = std::ranges::find(call.arguments, name, &Argument::name);
    return slotOf(
        slots, std::get<Reference>(node.arguments[position - call.arguments.begin()].content).name);
  };
  Slot* changed = nullptr;
  if (found.isInPlace || call.has("out")) {
    changed = &slotOfArgument(found.isInPlace ? "self" : "out");
    if (results.values.size() != 1 || results.values[0].shape() != changed->meta.shape)
      fail("{} cannot be imported where it changes a tensor's shape", node.target);
    changed->write(results.values[0], isUnseen(node));
  }
  checkAllArgumentsAreRead(call);
  for (const auto& [name, value] : results.changes)
    slotOfArgument(name).write(context_.adopt(kStatistics, value, call.operands()), true);

  size_t result = 0;
  for (const std::string& name : node.results) {
    if (name.empty())
      continue;
    const size_t i = result++;
    const Value& value = results.values[i];
    if (changed)
      slots[name] = changed;
    else if (value.defined() && (found.isCopy || !aliasesSelf(call, value)))
      slots[name] = newSlot(value, call.meta(i));
    else if (value.defined() && call.op.kind == Kind::conversion)
      slots[name] = &slotOfArgument("self");
    else if (value.defined())
      slots[name] = &slots_.emplace_back(value, slotOfArgument("self"), call, i);
  }
}

} // namespace ingot::importer
