#include "frontend/graph/to_module.h"

#include "frontend/graph/op_site.h"
#include "ir/analysis/indexing.h"
#include "ir/builder.h"
#include "ir/transforms/copier.h"
#include "ir/transforms/segments.h"

#include <llvm/ADT/SetVector.h>

namespace ingot::detail {
namespace {

using mlir::Value;

/// The module under construction, which takes a state from the graph when it is first used.
class Target {
public:
  Target(GraphRecord& graph, mlir::ModuleOp module) : graph(graph), symbols(module) {
    for (const auto& [name, input] : graph.inputs)
      inputNames[input] = name;
    fed.insert_range(llvm::make_first_range(inputNames));
    for (mlir::Operation& op : *graph.ops)
      if (llvm::any_of(op.getOperands(), [&](Value x) { return fed.contains(x); }))
        fed.insert_range(op.getResults());
  }

  ir::StateOp state(llvm::StringRef name) {
    if (ir::StateOp known = symbols.state(name))
      return known;
    ir::StateOp source = graph.symbols.state(name);
    ir::StateOp copy = symbols.declare(name, source.getRole(), source.getType());
    copy.getProperties() = source.getProperties();
    copy->setDiscardableAttrs(source->getDiscardableAttrDictionary());
    copy->setLoc(source.getLoc());
    return copy;
  }

  GraphRecord& graph;
  ir::Symbols symbols;
  llvm::DenseMap<Value, std::string> inputNames;
  /// The values of the graph that depend on an input.
  llvm::DenseSet<Value> fed;
};

/// What decides between the alternatives that a graph holds.
struct Mode {
  /// The value of `Scope::training` or `Scope::predicting`, if `value` is one.
  std::optional<bool> valueOf(const GraphRecord& graph, Value value) const {
    if (value == graph.training)
      return isTraining;
    if (value == graph.predicting)
      return isPredicting;
    return std::nullopt;
  }

  /// The chosen alternative, or null if `value` is no choice.
  Value standIn(const GraphRecord& graph, Value value) const {
    if (auto select = value.getDefiningOp<ir::SelectOp>())
      if (const std::optional<bool> isOn = valueOf(graph, ir::stripViews(select.getCondition())))
        return *isOn ? select.getIfTrue() : select.getIfFalse();
    auto custom = value.getDefiningOp<ir::CustomDerivativeOp>();
    return custom && !hasGradients ? custom.getValue() : Value();
  }

  bool isTraining = false;
  bool isPredicting = false;
  bool hasGradients = false;
};

/// Writes one entry point, copying from the graph whatever its results depend on.
class Entry {
public:
  Entry(Target& target, ir::Phase phase, llvm::StringRef step, mlir::Location location,
        llvm::StringRef name = {})
      : target_(target), phase_(phase), function_(target.symbols.addEntry(phase, step, {}, name)),
        builder_(location, function_.front().getTerminator()), copier_(builder_) {
    function_->setLoc(location);
    copier_.standIn = [this](Value value) { return standIn(value); };
    copier_.leaf = [this](Value value) { return leaf(value); };
  }

  ir::Builder& builder() { return builder_; }
  Value copy(Value value) { return copier_.copy(value); }
  void write(ir::StateOp state, Value value) {
    const Value result = copy(value);
    builder_.write(target_.state(state.getSymName()), result);
  }
  void output(llvm::StringRef name, Value value) { ir::addOutput(function_, copy(value), name); }
  /// Null if the entry point reads no input of this name so far.
  Value input(llvm::StringRef name) {
    for (const mlir::BlockArgument argument : function_.getArguments())
      if (ir::inputName(argument) == name)
        return argument;
    return {};
  }

  /// Values of the graph that mean something else in this entry.
  llvm::DenseMap<Value, Value> substitutes;
  /// `StepOptions::evalMode`
  bool evalMode = false;

private:
  bool isTraining() const {
    return !evalMode && (phase_ == ir::Phase::accumulate || phase_ == ir::Phase::apply);
  }

  Mode mode() const {
    return {.isTraining = isTraining(),
            .isPredicting = phase_ == ir::Phase::predict || phase_ == ir::Phase::function,
            .hasGradients = phase_ == ir::Phase::accumulate};
  }

  Value standIn(Value value) const {
    const GraphRecord& graph = target_.graph;
    if (const Value chosen = mode().standIn(graph, value))
      return chosen;
    if (auto read = value.getDefiningOp<ir::ReadOp>(); read && phase_ == ir::Phase::initialize)
      if (auto initial = graph.initialValues.find(read.getState());
          initial != graph.initialValues.end())
        return initial->second;
    return substitutes.lookup(value);
  }

  Value addInput(Value value, llvm::StringRef name) {
    if (const Value other = input(name))
      mlir::emitError(value.getLoc())
          << "one step, prediction or function reads two inputs that are named '" << name << "', "
          << ir::describe(ir::shapeOf(other)) << " and " << ir::describe(ir::shapeOf(value));
    return ir::addInput(function_, value.getType(), name, value.getLoc());
  }

  Value leaf(Value value) {
    const auto& refused = target_.graph.refusedInSteps;
    if (const auto reason = refused.find(value); isTraining() && reason != refused.end())
      mlir::emitError(value.getLoc(), reason->second);
    if (mlir::Operation* op = value.getDefiningOp()) {
      op->walk([&](ir::ReadOp read) {
        if (target_.state(read.getState()).getRole() == ir::Role::cache &&
            phase_ != ir::Phase::function)
          mlir::emitError(read.getLoc())
              << "only a named function can read the cache '" << read.getState() << "'";
      });
      return {};
    }
    if (const std::optional<bool> isOn = mode().valueOf(target_.graph, value))
      return builder_.like(value, *isOn ? 1 : 0);
    const auto input = target_.inputNames.find(value);
    if (input != target_.inputNames.end() && phase_ != ir::Phase::apply &&
        phase_ != ir::Phase::initialize)
      return addInput(value, input->second);

    if (input != target_.inputNames.end())
      mlir::emitError(builder_.getLoc())
          << (phase_ == ir::Phase::apply ? "an optimizer" : "a first value")
          << " cannot depend on the input '" << input->second << "'";
    else if (target_.graph.updated.contains(value))
      mlir::emitError(value.getLoc(), "an updated parameter can be used only in what its own step "
                                      "assigns, and not together with an input");
    else if (target_.graph.batches.contains(value))
      mlir::emitError(value.getLoc(), "a tensor of an expert is used outside that expert");
    else
      mlir::emitError(value.getLoc(), "a derivative's argument is used outside that derivative");
    return builder_.like(value, 0);
  }

  Target& target_;
  ir::Phase phase_;
  ir::Function function_;
  ir::Builder builder_;
  ir::Copier copier_;
};

/// Every value that `value` is computed from, in training or in evaluation.
llvm::SetVector<Value> valuesBehind(Value value) {
  llvm::SetVector<Value> reached;
  reached.insert(value);
  for (size_t i = 0; i < reached.size(); ++i)
    if (mlir::Operation* op = reached[i].getDefiningOp())
      reached.insert_range(op->getOperands());
  return reached;
}

/// Adds to the graph what `value` would be if `read` gave `other`.
Value substituted(Target& target, Value value, Value read, Value other) {
  llvm::DenseSet<Value> affected = {read};
  for (mlir::Operation* op = read.getDefiningOp(); op && !affected.contains(value);
       op = op->getNextNode())
    // A loop is copied whole or not at all.
    if (mlir::isa<ir::ScanOp>(op) ||
        llvm::any_of(op->getOperands(), [&](Value x) { return affected.contains(x); }))
      affected.insert_range(op->getResults());
  mlir::OpBuilder b(target.graph.ops->getTerminator());
  ir::Copier copier(b);
  copier.leaf = [&](Value x) {
    if (x == read)
      return other;
    return affected.contains(x) ? Value() : x;
  };
  const Value result = copier.copy(value);
  if (target.fed.contains(value) || (affected.contains(value) && target.fed.contains(other)))
    target.fed.insert(result);
  return result;
}

/// The step's own assignments, and those of `assignInSteps` whose state the step's loss reads.
std::map<std::string, Assignment> assignmentsOf(Target& target, const StepRecord& step,
                                                Value loss) {
  const llvm::SetVector<Value> behindLoss = valuesBehind(loss);
  std::map<std::string, Assignment> standing;
  for (auto [read, next] : target.graph.standingAssignments) {
    if (step.options.evalMode || !behindLoss.contains(read))
      continue;
    if (auto [known, isFirst] = standing.emplace(next.state.getSymName(), next); !isFirst)
      known->second.value = substituted(target, next.value, read, known->second.value);
  }
  std::map<std::string, Assignment> assignments = step.assignments;
  assignments.merge(standing);
  return assignments;
}

mlir::Location locationOf(GraphRecord& graph, Here here) {
  return ir::Origin{here.file_name(), here.line()}.toLocation(&graph.context);
}

class StepExporter {
public:
  StepExporter(Target& target, const StepRecord& step)
      : target_(target), graph_(target.graph), step_(step), name_(step.options.name),
        location_(locationOf(graph_, step.here)),
        assignments_(assignmentsOf(target, step, step.loss)) {
    for (const StepRecord::Trained& trained : step.trained)
      if (!graph_.frozen.contains(trained.path))
        trained_.push_back(&trained);
  }

  ir::StepAttr run() {
    if (trained_.empty() && step_.options.inputGradients.empty())
      mlir::emitError(location_) << "the loss of the step '" << name_
                                 << "' depends on no parameter that it may train";
    for (ir::StateOp state : graph_.symbols.states(name_, ir::Role::hyperparameter))
      target_.state(state.getSymName());
    exportAccumulate();
    exportApply();
    Entry(target_, ir::Phase::evaluate, name_, location_).output("loss", step_.loss);
    for (const StepRecord::FurtherShape& shape : step_.shapes)
      exportShape(shape);

    std::vector<ir::GroupAttr> groups;
    for (const ir::GroupAttr group : step_.groups) {
      std::vector<mlir::FlatSymbolRefAttr> parameters;
      for (const StepRecord::Trained* trained : trained_)
        if (trained->group == group.getName())
          parameters.push_back(mlir::FlatSymbolRefAttr::get(&graph_.context, trained->path));
      if (!parameters.empty())
        groups.push_back(group.withParameters(parameters));
    }
    return ir::StepAttr::get(&graph_.context, name_, step_.triesUpdate, groups);
  }

private:
  void exportAccumulate() {
    Entry entry(target_, ir::Phase::accumulate, name_, location_);
    entry.evalMode = step_.options.evalMode;
    ir::Symbols& symbols = target_.symbols;
    entry.output("loss", step_.loss);
    for (const StepRecord::Trained* trained : trained_)
      target_.state(ir::StateId{name_, ir::Role::gradient, {}, trained->path}.name());
    for (const std::string& input : step_.options.inputGradients) {
      const Value read = entry.input(input);
      symbols.declare({name_, ir::Role::gradient, input},
                      (read ? read : graph_.inputs.find(input)->second).getType());
    }

    for (const std::string& name :
         std::set(step_.options.outputs.begin(), step_.options.outputs.end())) {
      if (!graph_.outputs.contains(name)) {
        mlir::emitError(location_) << "there is no output '" << name << "' for the step to keep";
        continue;
      }
      const Value value = graph_.outputs.at(name);
      entry.write(symbols.declare({name_, ir::Role::output, name}, value.getType()), value);
    }
    pending_ = addPending(entry, assignments_);
  }

  void exportShape(const StepRecord::FurtherShape& shape) {
    const mlir::Location location = locationOf(graph_, shape.here);
    for (const auto& [path, assignment] : step_.assignments)
      if (target_.fed.contains(assignment.value))
        mlir::emitError(location) << "the step '" << name_ << "' assigns '" << path
                                  << "' from its inputs, and so has only one shape";
    Entry entry(target_, ir::Phase::accumulate, name_, location, shape.name);
    entry.evalMode = step_.options.evalMode;
    entry.output("loss", shape.loss);
    if (addPending(entry, assignmentsOf(target_, step_, shape.loss)) != pending_)
      mlir::emitError(location) << "the shapes '" << name_ << "' and '" << shape.name
                                << "' must keep the same running statistics";
    Entry(target_, ir::Phase::evaluate, {}, location, shape.name).output("loss", shape.loss);
  }

  /// Adds up the assigned values that depend on inputs, and returns the states of those sums.
  std::map<std::string, ir::StateOp>
  addPending(Entry& entry, const std::map<std::string, Assignment>& assignments) {
    ir::Symbols& symbols = target_.symbols;
    std::map<std::string, ir::StateOp> pending;
    for (const auto& [path, assignment] : assignments) {
      if (!target_.fed.contains(assignment.value))
        continue;
      if (!ir::isFloat(assignment.value)) {
        mlir::emitError(assignment.value.getLoc())
            << "'" << path << "' depends on an input, so it is averaged and must be f32";
        continue;
      }
      ir::StateOp sum = symbols.declare(ir::StateId::of(name_, ir::Purpose::pending, path),
                                        assignment.value.getType());
      ir::accumulateInto(entry.builder(), symbols, sum, entry.copy(assignment.value));
      pending[path] = sum;
    }
    return pending;
  }

  void exportApply() {
    Entry entry(target_, ir::Phase::apply, name_, location_);
    entry.evalMode = step_.options.evalMode;
    // Every parameter assigns the shared states alike, so the first one's value serves.
    llvm::DenseMap<mlir::Operation*, Value> written;
    for (const StepRecord::Trained* trained : trained_)
      for (const Assignment& assignment : trained->assignments)
        if (written.try_emplace(assignment.state, assignment.value).second)
          entry.write(assignment.state, assignment.value);

    for (const auto& [placeholder, source] : graph_.updated)
      if (const auto& [step, path] = source; step == &step_)
        entry.substitutes[placeholder] =
            written.lookup_or(graph_.symbols.state(path), graph_.parameters.at(path));
    ir::Builder& b = entry.builder();
    for (const auto& [path, assignment] : assignments_) {
      if (!pending_.contains(path)) {
        entry.write(assignment.state, assignment.value);
        continue;
      }
      const Value count =
          b.cast(b.read(target_.symbols.control(ir::kMicroBatches)), b.getF32Type());
      b.write(target_.state(path), b.read(pending_.at(path)) / count);
    }
  }

  Target& target_;
  GraphRecord& graph_;
  const StepRecord& step_;
  std::string name_;
  mlir::Location location_;
  std::map<std::string, Assignment> assignments_;
  std::vector<const StepRecord::Trained*> trained_;
  /// Where the micro-batches add up a value for a user's state, by that state's path.
  std::map<std::string, ir::StateOp> pending_;
};

void exportInitialize(Target& target, mlir::Location location) {
  Entry entry(target, ir::Phase::initialize, {}, location);
  for (const auto& [path, initial] : target.graph.initialValues) {
    ir::StateOp state = target.state(path);
    entry.builder().setLoc(state.getLoc());
    // The runtime can fill a state without a kernel.
    if (const std::optional<double> splat = ir::splatOf(unaliased(initial)))
      state.setFill(llvm::APFloat(*splat));
    else
      entry.write(state, initial);
  }
}

void exportFunction(Target& target, const FunctionRecord& function) {
  Entry entry(target, ir::Phase::function, {}, locationOf(target.graph, function.here),
              function.name);
  for (const auto& [name, value] : function.outputs)
    entry.output(name, value);
  for (const auto& [path, assignment] : function.assignments)
    entry.write(assignment.state, assignment.value);
}

/// A model that is built again under a wrong path gets weights that nothing trains.
void checkReuses(const GraphRecord& graph) {
  for (const auto& [path, here] : graph.newInReuse) {
    const auto trains = [&](const StepRecord& step) {
      return std::ranges::binary_search(step.trained, path, {}, &StepRecord::Trained::path);
    };
    if (!graph.steps.empty() && !graph.frozen.contains(path) && llvm::none_of(graph.steps, trains))
      failAt(here, nullptr,
             fmt::format("there is no '{}' to reuse, and no step trains it; give it the path that "
                         "it has in training, or freeze it to keep its initial value",
                         path));
  }
}

void dropAliases(mlir::ModuleOp module) {
  module.walk([](ir::ReshapeOp op) {
    if (const Value source = unaliased(op); source != op) {
      op.replaceAllUsesWith(source);
      op.erase();
    }
  });
}

/// The passes copy and shard an update and the first values op by op, so those have no loops.
void checkAndUnrollScans(mlir::ModuleOp module) {
  for (ir::Function entry : module.getOps<ir::Function>())
    if (mlir::succeeded(ir::Scans(entry.front()).verify(entry.front())) &&
        (ir::phaseOf(entry) == ir::Phase::apply || ir::phaseOf(entry) == ir::Phase::initialize))
      ir::unrollScans(entry.front());
}

/// Numbers the recompute regions in their order, so that the module does not depend on what else
/// the process has built.
void renumberRegions(mlir::ModuleOp module) {
  llvm::DenseMap<int64_t, int64_t> numbers;
  const auto renumber = [&](int64_t region) {
    return numbers.try_emplace(region, numbers.size()).first->second;
  };
  module.walk([&](mlir::Operation* op) {
    if (auto regions = ir::kRecompute.of(op))
      ir::kRecompute.set(op, llvm::map_to_vector(regions.asArrayRef(), renumber));
  });
}

} // namespace

Value standInForPrediction(const GraphRecord& graph, Value value) {
  return Mode{.isPredicting = true}.standIn(graph, value);
}

mlir::OwningOpRef<mlir::ModuleOp> exportModule(GraphRecord& graph) {
  checkReuses(graph);
  const mlir::Location nowhere = graph.module->getLoc();
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(nowhere);
  ir::addDefaults(*module);
  Target target(graph, *module);
  exportInitialize(target, nowhere);
  llvm::SmallVector<ir::StepAttr> steps;
  for (const StepRecord& step : graph.steps)
    steps.push_back(StepExporter(target, step).run());
  ir::kSteps.set(*module, steps);
  if (!graph.outputs.empty()) {
    Entry predict(target, ir::Phase::predict, {}, nowhere);
    for (const auto& [name, value] : graph.outputs)
      predict.output(name, value);
  }
  for (const FunctionRecord& function : graph.functions)
    exportFunction(target, function);
  dropAliases(*module);
  checkAndUnrollScans(*module);
  renumberRegions(*module);
  return module;
}

} // namespace ingot::detail
