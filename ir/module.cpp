#include "ir/module.h"

#include "ir/builder.h"

#include <array>

namespace ingot::ir {
namespace {

constexpr llvm::StringLiteral kOptions = "ingot.options";
constexpr llvm::StringLiteral kMetadata = "ingot.metadata";
constexpr llvm::StringLiteral kSteps = "ingot.steps";

GroupInfo parseGroup(mlir::DictionaryAttr fields) {
  GroupInfo group{.name = fields.getAs<mlir::StringAttr>("name").str(),
                  .rateScale = fields.getAs<mlir::FloatAttr>("rate_scale").getValueAsDouble(),
                  .weightDecay = fields.getAs<mlir::FloatAttr>("weight_decay").getValueAsDouble()};
  for (auto path : fields.getAs<mlir::ArrayAttr>("parameters").getAsRange<mlir::StringAttr>())
    group.parameters.push_back(path.str());
  return group;
}

mlir::Attribute groupAttribute(mlir::Builder& b, const GroupInfo& group) {
  const SmallVector<llvm::StringRef> parameters(group.parameters.begin(), group.parameters.end());
  return b.getDictionaryAttr({{"name", b.getStringAttr(group.name)},
                              {"parameters", b.getStrArrayAttr(parameters)},
                              {"rate_scale", b.getF64FloatAttr(group.rateScale)},
                              {"weight_decay", b.getF64FloatAttr(group.weightDecay)}});
}

} // namespace

Options Options::of(mlir::ModuleOp module) {
  Options options{.precision = mlir::Float32Type::get(module.getContext())};
  auto fields = module->getAttrOfType<mlir::DictionaryAttr>(kOptions);
  if (!fields)
    return options;
  if (auto precision = fields.getAs<mlir::TypeAttr>("precision"))
    options.precision = precision.getValue();
  if (auto frozen = fields.getAs<mlir::TypeAttr>("frozen"))
    options.frozen = frozen.getValue();
  auto flag = [&](llvm::StringRef name, bool& value) {
    if (auto given = fields.getAs<mlir::BoolAttr>(name))
      value = given.getValue();
  };
  flag("fp32_residuals", options.fp32Residuals);
  flag("loss_scaling", options.lossScaling);
  flag("fusion", options.fusion);
  flag("buffer_reuse", options.bufferReuse);
  if (auto device = fields.getAs<mlir::StringAttr>("device"); device && device == "cuda")
    options.device = Device::cuda;
  return options;
}

void Options::storeIn(mlir::ModuleOp module) const {
  mlir::Builder b(module);
  mlir::NamedAttrList fields({{"precision", mlir::TypeAttr::get(precision)},
                              {"fp32_residuals", b.getBoolAttr(fp32Residuals)},
                              {"loss_scaling", b.getBoolAttr(lossScaling)},
                              {"fusion", b.getBoolAttr(fusion)}});
  if (frozen)
    fields.set("frozen", mlir::TypeAttr::get(frozen));
  if (device == Device::cuda)
    fields.set("device", b.getStringAttr("cuda"));
  if (!bufferReuse)
    fields.set("buffer_reuse", b.getBoolAttr(false));
  module->setAttr(kOptions, fields.getDictionary(b.getContext()));
}

std::vector<StepInfo> stepsOf(mlir::ModuleOp module) {
  std::vector<StepInfo> steps;
  auto list = module->getAttrOfType<mlir::ArrayAttr>(kSteps);
  if (!list)
    return steps;
  for (auto fields : list.getAsRange<mlir::DictionaryAttr>()) {
    StepInfo& step = steps.emplace_back();
    step.name = fields.getAs<mlir::StringAttr>("name").str();
    if (auto groups = fields.getAs<mlir::ArrayAttr>("groups"))
      for (auto group : groups.getAsRange<mlir::DictionaryAttr>())
        step.groups.push_back(parseGroup(group));
  }
  return steps;
}

void storeSteps(mlir::ModuleOp module, ArrayRef<StepInfo> steps) {
  mlir::Builder b(module);
  SmallVector<mlir::Attribute> list;
  for (const StepInfo& step : steps) {
    SmallVector<mlir::Attribute> groups;
    for (const GroupInfo& group : step.groups)
      groups.push_back(groupAttribute(b, group));
    list.push_back(b.getDictionaryAttr(
        {{"name", b.getStringAttr(step.name)}, {"groups", b.getArrayAttr(groups)}}));
  }
  module->setAttr(kSteps, b.getArrayAttr(list));
}

Metadata metadataOf(mlir::ModuleOp module) {
  Metadata metadata;
  if (auto pairs = module->getAttrOfType<mlir::ArrayAttr>(kMetadata))
    for (auto pair : pairs.getAsRange<mlir::ArrayAttr>())
      metadata.emplace(mlir::cast<mlir::StringAttr>(pair[0]).str(),
                       mlir::cast<mlir::StringAttr>(pair[1]).str());
  return metadata;
}

void storeMetadata(mlir::ModuleOp module, const Metadata& metadata) {
  mlir::Builder b(module);
  SmallVector<mlir::Attribute> pairs;
  for (const auto& [key, value] : metadata)
    pairs.push_back(b.getStrArrayAttr({key, value}));
  if (pairs.empty())
    module->removeAttr(kMetadata);
  else
    module->setAttr(kMetadata, b.getArrayAttr(pairs));
}

std::string entryName(llvm::StringRef step, Phase phase) {
  constexpr std::array kPhases = {"count", "accumulate", "apply", "evaluate"};
  return ("$" + step + "/" + kPhases[static_cast<size_t>(phase)]).str();
}

std::string stateName(llvm::StringRef step, Role role, llvm::StringRef key) {
  return ("$" + step + "/" + stringifyRole(role) + "/" + key).str();
}

std::string initialEntryName(llvm::StringRef parameter) {
  return (kInitialize + "/$" + parameter).str();
}

std::string copyName(llvm::StringRef parameter) { return ("$$copy/" + parameter).str(); }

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

StateOp Symbols::declare(llvm::StringRef step, Role role, llvm::StringRef key, Type type,
                         double fill) {
  StateOp declared = declare(stateName(step, role, key), role, type, fill);
  declared.setStep(step);
  declared.setKey(key);
  return declared;
}

StateOp Symbols::control(llvm::StringRef name) {
  const Dims shape = name == kRandomStream ? Dims{4} : Dims{};
  const Type i32 = mlir::IntegerType::get(module_.getContext(), 32);
  return declare(name, Role::control, mlir::RankedTensorType::get(shape, i32),
                 name == kMicroBatches ? 1 : 0);
}

Function Symbols::addEntry(llvm::StringRef name) {
  auto b = mlir::OpBuilder::atBlockEnd(module_.getBody());
  auto function = Function::create(b, module_.getLoc(), name, b.getFunctionType({}, {}));
  table_.insert(function);
  b.setInsertionPointToEnd(function.addEntryBlock());
  mlir::func::ReturnOp::create(b, module_.getLoc());
  return function;
}

void accumulateInto(Builder& b, Symbols& symbols, StateOp state, Value value) {
  const Value first = b.compare(Comparison::eq, b.read(symbols.control(kMicroBatch)), 0.0);
  const Value sum = b.select(first, value, b.read(state) + value);
  b.make<WriteOp>(state.getSymName(), sum)->setDiscardableAttr(kAccumulates, b.getUnitAttr());
}

Value addInput(Function entry, Type type, llvm::StringRef name, mlir::Location location) {
  mlir::Builder b(entry);
  const unsigned index = entry.getNumArguments();
  (void)entry.insertArgument(index, type, b.getDictionaryAttr({{kName, b.getStringAttr(name)}}),
                             location);
  return entry.getArgument(index);
}

void addOutput(Function entry, Value value, llvm::StringRef attribute, mlir::Attribute content) {
  const unsigned index = entry.getNumResults();
  (void)entry.insertResult(index, value.getType(),
                           mlir::Builder(entry).getDictionaryAttr({{attribute, content}}));
  entry.front().getTerminator()->insertOperands(index, value);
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
