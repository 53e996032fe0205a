#include "ir/module.h"

#include "ir/sharding.h"

namespace ingot::ir {
namespace {

constexpr llvm::StringRef kSimplify = "simplify";

void addResult(Function entry, Value value, llvm::StringRef key, mlir::Attribute content) {
  const unsigned index = entry.getNumResults();
  (void)entry.insertResult(index, value.getType(),
                           mlir::Builder(entry).getDictionaryAttr({{key, content}}));
  entry.front().getTerminator()->insertOperands(index, value);
}

} // namespace

void addDefaults(mlir::ModuleOp module) {
  for (const KeyRules* key : kAllKeys)
    if (!key->initial.empty() && !module->hasAttr(*key))
      module->setAttr(*key, key->initialIn(module.getContext()));
  addReplicatedShardings(module);
}

void recordPass(mlir::ModuleOp module, llvm::StringRef pass) {
  const std::optional<Stage> stage = symbolizeStage(pass);
  if (!stage && pass != kSimplify)
    module.emitError() << "the pass '" << pass << "' is missing from Stage in ir/ods/enums.td";
  else if (module->hasAttr(kStage))
    kStage.set(module, stage.value_or(kStage.of(module).getAfter()), !stage);
  addReplicatedShardings(module);
}

llvm::StringRef lastPass(mlir::ModuleOp module) {
  const StageAttr stage = kStage.of(module);
  return stage.getSimplified() ? kSimplify : stringifyStage(stage.getAfter());
}

Metadata metadataOf(mlir::ModuleOp module) {
  Metadata metadata;
  for (auto pair : kMetadata.of(module).getAsRange<mlir::ArrayAttr>())
    metadata.emplace(mlir::cast<mlir::StringAttr>(pair[0]).str(),
                     mlir::cast<mlir::StringAttr>(pair[1]).str());
  return metadata;
}

void storeMetadata(mlir::ModuleOp module, const Metadata& metadata) {
  mlir::Builder b(module);
  SmallVector<mlir::Attribute> pairs;
  for (const auto& [key, value] : metadata)
    pairs.push_back(b.getStrArrayAttr({key, value}));
  kMetadata.set(module, b.getArrayAttr(pairs));
}

std::optional<Phase> phaseOf(Function entry) {
  const EntryAttr fields = kEntry.of(entry);
  return fields ? std::optional(fields.getPhase()) : std::nullopt;
}

SmallVector<Function> entriesOf(mlir::ModuleOp module, Phase phase) {
  return llvm::filter_to_vector(module.getOps<Function>(),
                                [&](Function entry) { return phaseOf(entry) == phase; });
}

std::string entryName(Phase phase, llvm::StringRef step, llvm::StringRef name) {
  if (phase == Phase::initialize_piece)
    return ("$initialize/$" + name).str();
  return ("$" + step + (phase <= Phase::evaluate ? "/" : "") + stringifyPhase(phase) +
          (name.empty() ? "" : "/$") + name)
      .str();
}

bool triesUpdate(mlir::ModuleOp module, llvm::StringRef step) {
  return llvm::any_of(kSteps.of(module),
                      [&](StepAttr own) { return own.getName() == step && own.getTriesUpdate(); });
}

StateId StateId::of(StateOp state) {
  const mlir::FlatSymbolRefAttr parameter = kParameter.of(state);
  const PurposeAttr purpose = kPurpose.of(state);
  return {state.getStep().value_or(""), state.getRole(), state.getKey(),
          parameter ? parameter.getValue() : "",
          purpose ? std::optional(purpose.getValue()) : std::nullopt};
}

StateId StateId::of(llvm::StringRef step, Purpose purpose, std::optional<llvm::StringRef> key) {
  return {step, purpose < Purpose::pending ? Role::report : Role::optimizer, key, {}, purpose};
}

std::string StateId::label() const {
  const bool isOptimizers = role == Role::optimizer;
  if (purpose)
    return ((isOptimizers ? "$" : "") + stringifyPurpose(*purpose) + (key ? "/" : "") +
            key.value_or(""))
        .str();
  if (!parameter.empty())
    return (parameter + (key ? "/$" : "") + key.value_or("")).str();
  return ((isOptimizers ? "$shared/" : "") + key.value_or("")).str();
}

std::string StateId::name() const {
  return ("$" + step + (role == Role::copy ? "$" : "/") + stringifyRole(role) + "/" + label())
      .str();
}

void identify(StateOp state, const StateId& id) {
  state.setStep(id.step.empty() ? std::nullopt : std::optional(id.step));
  state.setKey(id.key);
  if (!id.parameter.empty())
    kParameter.set(state, id.parameter);
  if (id.purpose)
    kPurpose.set(state, *id.purpose);
}

StateOp Symbols::parameterOf(StateOp state) const {
  const mlir::FlatSymbolRefAttr parameter = kParameter.of(state);
  return parameter ? table_.lookup<StateOp>(parameter.getAttr()) : nullptr;
}

SmallVector<StateOp> Symbols::states(llvm::StringRef step, Role role) const {
  SmallVector<StateOp> found;
  for (StateOp state : mlir::ModuleOp(module_).getOps<StateOp>())
    if (state.getRole() == role && state.getStep() == step)
      found.push_back(state);
  return found;
}

StateOp Symbols::declare(llvm::StringRef name, Role role, Type type, double fill) {
  if (StateOp known = state(name))
    return known;
  auto b = mlir::OpBuilder::atBlockBegin(module_.getBody());
  auto declared = StateOp::create(b, module_.getLoc(), b.getStringAttr(name),
                                  mlir::TypeAttr::get(type), RoleAttr::get(b.getContext(), role),
                                  b.getF64FloatAttr(fill), nullptr, nullptr, nullptr);
  table_.insert(declared);
  return declared;
}

StateOp Symbols::declare(const StateId& id, Type type, double fill) {
  const StateOp declared = declare(id.name(), id.role, type, fill);
  identify(declared, id);
  return declared;
}

StateOp Symbols::control(llvm::StringRef name) {
  const Dims shape = name == kRandomStream ? Dims{4} : Dims{};
  const Type i32 = mlir::IntegerType::get(module_.getContext(), 32);
  return declare(name, Role::control, mlir::RankedTensorType::get(shape, i32),
                 name == kMicroBatches ? 1 : 0);
}

Function Symbols::addEntry(Phase phase, llvm::StringRef step, StateOp parameter,
                           llvm::StringRef name) {
  auto b = mlir::OpBuilder::atBlockEnd(module_.getBody());
  const std::string symbol = entryName(phase, step, parameter ? parameter.getSymName() : name);
  auto function = Function::create(b, module_.getLoc(), symbol, b.getFunctionType({}, {}));
  kEntry.set(function, phase, step, parameter ? mlir::SymbolRefAttr::get(parameter) : nullptr,
             name);
  table_.insert(function);
  b.setInsertionPointToEnd(function.addEntryBlock());
  mlir::func::ReturnOp::create(b, module_.getLoc());
  return function;
}

void accumulateInto(Builder& b, Symbols& symbols, StateOp state, Value value) {
  const Value first = b.compare(Comparison::eq, b.read(symbols.control(kMicroBatch)), 0.0);
  b.make<AccumulateOp>(state.getSymName(), value, first);
}

Value addInput(Function entry, Type type, llvm::StringRef name, mlir::Location location) {
  mlir::Builder b(entry);
  const unsigned index = entry.getNumArguments();
  (void)entry.insertArgument(index, type, b.getDictionaryAttr({{kName, b.getStringAttr(name)}}),
                             location);
  return entry.getArgument(index);
}

void addOutput(Function entry, Value value, llvm::StringRef name) {
  addResult(entry, value, kName, mlir::StringAttr::get(entry.getContext(), name));
}

void addOutput(Function entry, Value value, CheckAttr check) {
  addResult(entry, value, kCheck, check);
}

llvm::StringRef inputName(mlir::BlockArgument input) {
  auto entry = mlir::cast<Function>(input.getOwner()->getParentOp());
  auto name = entry.getArgAttrOfType<mlir::StringAttr>(input.getArgNumber(), kName);
  return name ? name.getValue() : "";
}

Origin Origin::of(mlir::Location location) {
  Origin origin;
  if (auto named = location->findInstanceOf<mlir::NameLoc>())
    origin.path = named.getName().str();
  if (auto place = location->findInstanceOf<mlir::FileLineColLoc>()) {
    origin.file = place.getFilename().str();
    origin.line = place.getLine();
  }
  return origin;
}

mlir::Location Origin::toLocation(mlir::MLIRContext* context) const {
  const mlir::Location place = mlir::FileLineColLoc::get(context, file, line, 0);
  return path.empty() ? place : mlir::NameLoc::get(mlir::StringAttr::get(context, path), place);
}

} // namespace ingot::ir
