// Declaring a training step: its parameters and groups, and the optimizer's rule traced for each.

#include "frontend/graph/experts.h"
#include "frontend/graph/weight_uses.h"
#include "ir/transforms/differentiate.h"

#include <ingot/ops.h>
#include <ingot/state.h>
#include <llvm/ADT/ScopeExit.h>

#include <cmath>

namespace ingot {

using detail::Access;
using detail::GraphRecord;
using detail::OpSite;
using detail::StepRecord;
using Paths = std::set<std::string>;

namespace {

constexpr std::string_view kDefaultGroup = "default";
constexpr std::string_view kFp32Group = "fp32";

void checkSetting(const OpSite& site, std::string_view name, double value) {
  if (!std::isfinite(value) || value < 0)
    site.fail("{} must be finite and not negative, not {}", name, value);
}

Paths select(const OpSite& site, const std::vector<std::string>& patterns) {
  Paths paths;
  for (const std::string& pattern : patterns) {
    const std::vector<std::string> selected = detail::selectParameters(site.graph(), pattern);
    if (selected.empty())
      site.fail("'{}' selects no parameter", pattern);
    paths.insert(selected.begin(), selected.end());
  }
  return paths;
}

/// The parameters that a gradient of `loss` can flow to.
Paths parametersBehind(const GraphRecord& graph, mlir::Value loss) {
  Paths paths;
  for (const mlir::Value value : ir::gradientCone(loss))
    if (auto read = value.getDefiningOp<ir::ReadOp>();
        read && graph.parameters.contains(read.getState()))
      paths.insert(read.getState().str());
  return paths;
}

/// Steps and their further shapes share one set of names.
void checkName(const OpSite& site, std::string_view name, std::string_view advice) {
  if (name.empty() || name.find('/') != std::string::npos)
    site.fail("'{}' cannot name a step: a name is not empty and has no '/'", name);
  for (const StepRecord& other : site.graph().steps)
    if (other.options.name == name ||
        llvm::any_of(other.shapes, [&](const auto& shape) { return shape.name == name; }))
      site.fail("the step '{}' is declared twice; {}", name, advice);
}

mlir::Value useLoss(OpSite& site, const Tensor& loss) {
  const mlir::Value value = site.use(loss, "a loss", {f32});
  if (loss.rank() != 0)
    site.fail("a loss must be a scalar, not {}; take its mean", toString(loss.shape()));
  return value;
}

void checkOptions(const OpSite& site, const Optimizer& optimizer, const StepOptions& options) {
  const GraphRecord& graph = site.graph();
  checkName(site, options.name, "set StepOptions::name");
  if (!optimizer.rule)
    site.fail("the optimizer has no rule");
  checkSetting(site, "the learning rate", optimizer.rate);
  checkSetting(site, "the weight decay", optimizer.weightDecay);
  checkSetting(site, "the clip", optimizer.clip);

  Paths names = {std::string(kDefaultGroup), std::string(kFp32Group), ""};
  for (const ParameterGroup& group : options.groups) {
    if (!names.insert(group.name).second)
      site.fail("'{}' cannot name a group: it is empty or taken", group.name);
    checkSetting(site, "a group's rate scale", group.rateScale);
    checkSetting(site, "a group's weight decay", group.weightDecay.value_or(0));
  }
  for (const std::string& name : options.inputGradients)
    if (!graph.inputs.contains(name) || !ir::isFloat(graph.inputs.find(name)->second))
      site.fail("there is no f32 input '{}' to keep the gradient of", name);
}

/// Reads a state of the step, declaring it on first use.
Tensor readStepState(OpSite& site, const ir::StateId& id, const Shape& shape = {},
                     double fill = 0) {
  const ir::StateOp state = site.graph().symbols.declare(id, site.typeOf(shape, f32), fill);
  return site.finish(site.builder().read(state));
}

Tensor readHyperparameter(OpSite& site, const StepRecord& step, std::string_view name,
                          double value) {
  return readStepState(site, {step.options.name, ir::Role::hyperparameter, name}, {}, value);
}

/// Reads a state with its parameter's shape. An optimizer's rule sees one expert's part of it.
Tensor readStateOfParameter(OpSite& site, const ir::StateId& id) {
  const GraphRecord& graph = site.graph();
  const Tensor read =
      readStepState(site, id, ir::shapeOf(graph.parameters.at(id.parameter.str())).vec());
  return graph.expertTrace ? site.finish(graph.expertTrace->partOf(graph.readOf(site.use(read))))
                           : read;
}

/// The value to write to `state`: the batched form of `value` if that is one expert's.
mlir::Value forAllExperts(const GraphRecord& graph, ir::StateOp state, mlir::Value value) {
  return state->hasAttr(ir::kExperts) && graph.expertTrace ? graph.expertTrace->batched(value)
                                                           : value;
}

detail::Assignment assignment(OpSite& site, const Tensor& state, ir::Role role, const Tensor& value,
                              std::string_view origin) {
  ir::ReadOp read = site.graph().readOf(site.use(state));
  ir::StateOp target = read ? site.graph().symbols.state(read.getState()) : nullptr;
  if (!target || target.getRole() != role)
    site.fail("only a tensor from {} can be assigned", origin);
  const mlir::Value next = site.use(value, "the assigned value", {state.dtype()});
  if (value.shape() != state.shape())
    site.fail("cannot assign {} to the state {}", toString(value.shape()), toString(state.shape()));
  return {target, forAllExperts(site.graph(), target, next)};
}

/// `shape` is as the rule sees it, which leaves out an axis of experts.
std::vector<int64_t> segmentsOf(ir::StateOp parameter, const Shape& shape) {
  const ir::SplitAttr hint = ir::kSplitHint.of(parameter);
  if (hint && hint.getAxis() == (parameter->hasAttr(ir::kExperts) ? 1 : 0))
    return hint.getSegments().vec();
  return shape.empty() ? Shape() : Shape{shape.front()};
}

void traceRule(OpSite& site, StepRecord& step, const Optimizer& optimizer, const std::string& path,
               const ParameterGroup& group, detail::ParameterUse use) {
  auto setting = [&](std::string_view key, double value) {
    return readHyperparameter(site, step, key, value);
  };
  step.trained.push_back({.path = path, .group = group.name});
  Update update = Access::update(step);
  update.path = path;
  const ir::StateOp parameter = site.graph().symbols.state(path);
  const mlir::Value read = site.graph().parameters.at(path);
  std::optional<detail::ExpertTrace> expert;
  if (parameter->hasAttr(ir::kExperts))
    expert.emplace(site, ir::shapeOf(read).front());
  update.weight = site.finish(expert ? expert->partOf(site.graph().readOf(read)) : read);
  const Shape shape = update.weight.shape();
  update.use = use.use;
  update.hasOutputsFirst = use.hasOutputsFirst;
  update.segments = segmentsOf(parameter, shape);
  update.gradient = readStateOfParameter(site, {step.options.name, ir::Role::gradient, {}, path});
  update.rate = site.finish(site.use(setting("rate", optimizer.rate)) * group.rateScale);
  update.weightDecay = group.weightDecay ? setting(group.name + "/weight_decay", *group.weightDecay)
                                         : setting("weight_decay", optimizer.weightDecay);

  const Tensor weight = optimizer.rule(update);
  const mlir::Value value = site.use(weight, "the optimizer's new weight", {f32});
  if (weight.shape() != shape)
    site.fail("the optimizer gives {} for '{}', which is {}", toString(weight.shape()), path,
              toString(shape));
  step.trained.back().assignments.push_back(
      {parameter, forAllExperts(site.graph(), parameter, value)});
}

/// Takes back a step whose declaration failed, so that the graph stays as it was.
void discardLastStep(GraphRecord& graph) {
  for (ir::Role role : {ir::Role::gradient, ir::Role::optimizer, ir::Role::hyperparameter})
    for (ir::StateOp state : graph.symbols.states(graph.steps.back().options.name, role))
      graph.symbols.erase(state);
  graph.steps.pop_back();
}

} // namespace

Step Graph::minimize(const Tensor& loss, const Optimizer& optimizer, const StepOptions& options,
                     Here here) {
  OpSite site(here, root());
  const mlir::Value objective = useLoss(site, loss);
  checkOptions(site, optimizer, options);
  const Paths chosen = select(site, options.parameters);

  std::vector<ParameterGroup> groups = options.groups;
  groups.push_back({.name = std::string(kDefaultGroup)});
  groups.push_back({.name = std::string(kFp32Group)});
  const auto members = llvm::map_to_vector(
      groups, [&](const ParameterGroup& group) { return select(site, group.patterns); });
  auto groupOf = [&](const std::string& path) -> const ParameterGroup& {
    for (auto [group, paths] : llvm::zip(groups, members))
      if (paths.contains(path))
        return group;
    return groups.end()[record_->symbols.state(path).getFp32() ? -1 : -2];
  };

  StepRecord& step = record_->steps.emplace_back(StepRecord{.owner = record_,
                                                            .options = options,
                                                            .here = here,
                                                            .loss = objective,
                                                            .triesUpdate = !optimizer.staysFinite});
  auto discard = llvm::scope_exit([&] { discardLastStep(*record_); });
  ir::Builder& b = site.builder();
  for (const ParameterGroup& group : groups)
    step.groups.push_back(
        ir::GroupAttr::get(b.getContext(), group.name, {}, b.getF64FloatAttr(group.rateScale),
                           b.getF64FloatAttr(group.weightDecay.value_or(optimizer.weightDecay))));
  readHyperparameter(site, step, "rate", optimizer.rate);
  readHyperparameter(site, step, "weight_decay", optimizer.weightDecay);
  readHyperparameter(site, step, "clip", optimizer.clip);
  std::map<std::string, detail::ParameterUse> uses = detail::weightUsesIn(*record_, objective);
  for (const std::string& path : parametersBehind(*record_, objective))
    if (options.parameters.empty() || chosen.contains(path))
      traceRule(site, step, optimizer, path, groupOf(path), uses[path]);
  discard.release();
  return Access::step(step);
}

Tensor Update::state(std::string_view name, Here here) {
  OpSite site(here, detail::rootOf(step_->graph()));
  return readStateOfParameter(
      site, {step_->options.name, ir::Role::optimizer, name, step_->trained.back().path});
}

Tensor Update::sharedState(std::string_view name, Here here) {
  OpSite site(here, detail::rootOf(step_->graph()));
  return readStepState(site, {step_->options.name, ir::Role::optimizer, name});
}

Tensor Update::hyperparameter(std::string_view name, double value, Here here) {
  OpSite site(here, detail::rootOf(step_->graph()));
  if (name.empty() || name == "loss_scale" || name.starts_with("scale_"))
    site.fail("'{}' cannot name a hyperparameter: it is empty or the loss scaler's", name);
  const Tensor read = readHyperparameter(site, *step_, name, value);
  const ir::StateId id = {step_->options.name, ir::Role::hyperparameter, name};
  const double declared = site.graph().symbols.state(id).fillValue();
  if (declared != value)
    site.fail("the hyperparameter '{}' is {} already, not {}", name, declared, value);
  return read;
}

void Update::assign(const Tensor& state, const Tensor& value, Here here) {
  OpSite site(here, detail::rootOf(step_->graph()));
  const detail::Assignment next =
      assignment(site, state, ir::Role::optimizer, value, "Update::state or Update::sharedState");
  std::vector<detail::Assignment>& assignments = step_->trained.back().assignments;
  if (llvm::any_of(assignments, [&](const auto& other) { return other.state == next.state; }))
    site.fail("the optimizer assigns a state twice");
  assignments.push_back(next);
}

Tensor Step::updated(const Tensor& parameter, Here here) const {
  OpSite site(here, detail::rootOf(graph_));
  auto read = detail::unaliased(site.use(parameter)).getDefiningOp<ir::ReadOp>();
  if (!read || !graph_->parameters.contains(read.getState()))
    site.fail("only a parameter has an updated value");
  const mlir::Value value = graph_->addPlaceholder(read.getType(), site.builder().getLoc());
  graph_->updated[value] = {record_, read.getState().str()};
  return site.finish(value);
}

void Step::assign(const Tensor& state, const Tensor& value, Here here) const {
  OpSite site(here, detail::rootOf(graph_));
  detail::Assignment next = assignment(site, state, ir::Role::user, value, "Scope::state");
  if (!record_->assignments.emplace(next.state.getSymName(), next).second)
    site.fail("the step assigns '{}' twice", next.state.getSymName().str());
}

void Step::addShape(std::string_view shape, const Tensor& loss, Here here) const {
  OpSite site(here, detail::rootOf(graph_));
  const mlir::Value objective = useLoss(site, loss);
  checkName(site, shape, "give the shape a name of its own");
  if (!record_->options.outputs.empty() || !record_->options.inputGradients.empty())
    site.fail("a step that keeps outputs or the gradients of inputs has only one shape");
  std::vector<std::string> apart;
  std::ranges::set_symmetric_difference(parametersBehind(*graph_, record_->loss),
                                        parametersBehind(*graph_, objective),
                                        std::back_inserter(apart));
  if (!apart.empty())
    site.fail("the shapes of a step need the same parameters, but only one of '{}' and '{}' "
              "depends on '{}'; build the model again in a scope from Scope::reuse",
              record_->options.name, shape, apart.front());
  record_->shapes.push_back({std::string(shape), objective, here});
}

void NamedFunction::assign(const Tensor& state, const Tensor& value, Here here) const {
  OpSite site(here, detail::rootOf(graph_));
  ir::ReadOp read = graph_->readOf(site.use(state));
  const bool isCache = read && graph_->symbols.state(read.getState()).getRole() == ir::Role::cache;
  detail::Assignment next = assignment(site, state, isCache ? ir::Role::cache : ir::Role::user,
                                       value, "Scope::state or Scope::cache");
  if (!record_->assignments.emplace(next.state.getSymName(), next).second)
    site.fail("the function '{}' assigns '{}' twice", record_->name, next.state.getSymName().str());
}

void assignInSteps(const Tensor& state, const Tensor& value, Here here) {
  OpSite site(here, {state, value});
  detail::Assignment next = assignment(site, state, ir::Role::user, value, "Scope::state");
  if (!site.graph().standingAssignments.try_emplace(site.use(state), next).second)
    site.fail("the steps assign '{}' twice", next.state.getSymName().str());
}

void refuseInSteps(const Tensor& value, std::string_view reason, Here here) {
  OpSite site(here, value);
  site.graph().refusedInSteps[site.use(value)] = reason;
}

Step Access::step(StepRecord& record) {
  Step step;
  step.graph_ = record.graph();
  step.record_ = &record;
  return step;
}

Update Access::update(StepRecord& record) {
  Update update;
  update.step_ = &record;
  return update;
}

} // namespace ingot
