#include "ir/transforms/migration.h"

#include "ir/analysis/indexing.h"
#include "ir/builder.h"
#include "ir/module.h"
#include "ir/transforms/ordering.h"

namespace ingot::ir {
namespace {

/// Format 3 has dictionaries, which leave out some fields, in place of ods/attributes.td.
class Fields {
public:
  explicit Fields(mlir::Attribute fields)
      : fields_(mlir::dyn_cast_or_null<mlir::DictionaryAttr>(fields)) {}

  template <class Attr> Attr get(llvm::StringRef name) const {
    return fields_ ? fields_.getAs<Attr>(name) : nullptr;
  }
  bool has(llvm::StringRef name) const { return fields_ && fields_.contains(name); }
  /// The value of a field, or `absent`.
  template <class Attr, class Result>
  Result valueOr(llvm::StringRef name, const Result& absent) const {
    return get<Attr>(name) ? Result(get<Attr>(name).getValue()) : absent;
  }
  bool flag(llvm::StringRef name, bool absent) const {
    return valueOr<mlir::BoolAttr>(name, absent);
  }
  int64_t number(llvm::StringRef name) const {
    return valueOr<mlir::IntegerAttr>(name, llvm::APInt()).getSExtValue();
  }
  ArrayRef<int64_t> numbers(llvm::StringRef name) const {
    const auto array = get<mlir::DenseI64ArrayAttr>(name);
    return array ? array.asArrayRef() : ArrayRef<int64_t>();
  }
  llvm::StringRef text(llvm::StringRef name) const {
    return valueOr<mlir::StringAttr>(name, llvm::StringRef());
  }
  ArrayRef<mlir::Attribute> list(llvm::StringRef name) const {
    return valueOr<mlir::ArrayAttr>(name, ArrayRef<mlir::Attribute>());
  }

private:
  mlir::DictionaryAttr fields_;
};

StepAttr migrateStep(const Fields& step, mlir::MLIRContext* context) {
  SmallVector<GroupAttr> groups;
  for (const mlir::Attribute each : step.list("groups")) {
    const Fields group(each);
    SmallVector<mlir::FlatSymbolRefAttr> parameters;
    for (const mlir::Attribute path : group.list("parameters"))
      parameters.push_back(mlir::FlatSymbolRefAttr::get(mlir::cast<mlir::StringAttr>(path)));
    groups.push_back(GroupAttr::get(context, group.text("name"), parameters,
                                    group.get<mlir::FloatAttr>("rate_scale"),
                                    group.get<mlir::FloatAttr>("weight_decay")));
  }
  return StepAttr::get(context, step.text("name"), /*tries_update=*/false, groups);
}

/// Format 3 has no mesh, and names a group of ranks by its stride. Stored IR precedes the
/// data-parallel pass, so each group is that of the tensor ranks or of the expert ranks.
void migrateSharding(mlir::ModuleOp module) {
  const Fields old(module->removeAttr(kSharding));
  const int64_t tensor = std::max<int64_t>(old.number("tensor_parallel"), 1);
  const int64_t expert = std::max<int64_t>(old.number("expert_parallel"), 1);
  const int64_t data = std::max<int64_t>(old.number("ranks") / tensor / expert, 1);
  kMesh.set(module, /*pipeline=*/1, data, expert, /*context=*/1, tensor);
  kParallelism.set(module, old.number("zero"), old.flag("sequence_parallel", false),
                   old.flag("native_reduction", false), old.number("bucket_bytes"));

  const auto axisAt = [&](int64_t stride) {
    return stride < tensor ? MeshAxes::tensor : MeshAxes::expert;
  };
  const auto migrateSplit = [&](mlir::Attribute each) {
    const Fields split(each);
    const ArrayRef<int64_t> group = split.numbers("group");
    return SplitAttr::get(module.getContext(), group.empty() ? MeshAxes::tensor : axisAt(group[0]),
                          split.number("axis"), split.numbers("segments"),
                          std::max<int64_t>(split.number("head_size"), 1), split.has("padded"));
  };
  module.walk([&](Operation* op) {
    if (const mlir::Attribute hint = op->getAttr(kSplitHint))
      kSplitHint.set(op, migrateSplit(hint));
    if (const Fields partition(op->removeAttr("ingot.partition")); partition.has("shape"))
      kSharding.set(op, partition.numbers("shape"),
                    llvm::map_to_vector(partition.list("splits"), migrateSplit), MeshAxes::none);
    if (mlir::isa<Collective>(op))
      if (auto stride = mlir::dyn_cast_or_null<mlir::IntegerAttr>(op->removeAttr("stride")))
        op->setAttr("mesh_axes", MeshAxesAttr::get(op->getContext(), axisAt(stride.getInt())));
  });
}

void migrateModuleAttributes(mlir::ModuleOp module) {
  mlir::Builder b(module);
  const Fields old(module->getAttrDictionary());
  const Fields options(module->getAttr(kOptions));
  kOptions.set(module, options.valueOr<mlir::TypeAttr>("precision", Type(b.getF32Type())),
               b.getNoneType(), options.flag("fp32_residuals", false),
               options.flag("loss_scaling", false), options.flag("fusion", true),
               options.flag("buffer_reuse", true),
               options.text("device") == "cuda" ? Device::cuda : Device::cpu);
  const Fields memory(module->getAttr(kMemory));
  kMemory.set(module,
              symbolizeRecomputeLevel(memory.text("recompute")).value_or(RecomputeLevel::none),
              memory.number("budget"), memory.number("threads"));
  const Fields offload(module->getAttr(kOffload));
  kOffload.set(module, offload.has("optimizer"), offload.has("gradients"),
               offload.has("parameters"), offload.has("activations"));

  const bool simplified = old.text(kStage) == "simplify";
  const llvm::StringRef pass = simplified ? old.text("ingot.simplified") : old.text(kStage);
  kStage.set(module, symbolizeStage(pass).value_or(Stage::frontend), simplified);
  module->removeAttr("ingot.simplified");
  kSteps.set(module, llvm::map_to_vector(old.list(kSteps), [&](mlir::Attribute step) {
               return migrateStep(Fields(step), b.getContext());
             }));
  addDefaults(module);
}

/// In format 3 a state's key is its whole label.
void migrateState(StateOp state, const Symbols& symbols) {
  state.setFill(llvm::APFloat(state.fillValue()));
  StateId id = StateId::of(state);
  const llvm::StringRef label = id.key.value_or("");
  if (id.role == Role::gradient && symbols.state(label)) {
    id = {.step = id.step, .role = id.role, .parameter = label};
  } else if (id.role == Role::optimizer && !label.starts_with("$")) {
    std::tie(id.parameter, id.key) = label.split("/$");
  } else if (id.role == Role::optimizer || id.role == Role::report) {
    const auto [purpose, key] = label.ltrim('$').split('/');
    id.purpose = symbolizePurpose(purpose); // Nothing for an optimizer's shared state.
    id.key = label.contains('/') ? std::optional(key) : std::nullopt;
  }
  identify(state, id);
}

/// In format 3 only its name tells an entry point's phase, and an accumulation is a write of
/// select(first, term, state + term).
void migrateEntry(Function entry) {
  const auto [first, second] = entry.getSymName().drop_front().split('/');
  if (const std::optional<Phase> phase = symbolizePhase(second.empty() ? first : second))
    kEntry.set(entry, *phase, second.empty() ? "" : first, nullptr, "");
  for (const unsigned result : llvm::seq(entry.getNumResults())) {
    const Fields check(entry.getResultAttr(result, kCheck));
    if (auto shape = check.get<mlir::DenseI64ArrayAttr>("shape"))
      entry.setResultAttr(result, kCheck,
                          CheckAttr::get(entry.getContext(), check.text("input"), shape,
                                         check.number("limit"),
                                         check.get<mlir::LocationAttr>("location")));
  }
  for (WriteOp write : llvm::make_early_inc_range(entry.getOps<WriteOp>())) {
    auto sum = write.getValue().getDefiningOp<SelectOp>();
    if (!sum || !write->removeAttr("ingot.accumulates"))
      continue;
    Builder::before(write).make<AccumulateOp>(write.getState(), sum.getIfTrue(),
                                              stripViews(sum.getCondition()));
    write.erase();
  }
  eraseDeadOps(entry.front());
}

bool isRealTensor(Type type) {
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() && tensor.getElementType().isF32();
}

/// Format 3 has no `maximum`: its `lse` is the sum of the two statistics.
void addMaximum(AttentionOp op) {
  Builder b = Builder::before(op);
  const Type perQuery = op.getLse().getType();
  auto whole = b.make<AttentionOp>(mlir::TypeRange{op->getResultTypes()[0], perQuery, perQuery},
                                   op->getOperands(), op.getProperties());
  op->getResult(0).replaceAllUsesWith(whole->getResult(0));
  if (!op.getLse().use_empty())
    op.getLse().replaceAllUsesWith(b(whole.getLse()) + whole.getMaximum());
  op.erase();
}

/// To go with such a sum, the maximum is zero.
void addMaximum(AttentionGradOp op) {
  constexpr unsigned kLse = 4;
  if (op->getNumOperands() <= kLse || !isRealTensor(op->getOperand(kLse).getType()))
    return;
  op->insertOperands(kLse + 1, {Builder::before(op).like(op->getOperand(kLse), 0)});
  auto& sizes = op.getProperties().operandSegmentSizes;
  std::shift_right(sizes.begin() + kLse, sizes.end(), 1);
  sizes[kLse] = 1;
}

} // namespace

void migrate(mlir::ModuleOp module) {
  module.walk([](AttentionOp op) {
    if (op->getNumResults() == 2 && isRealTensor(op->getResultTypes()[1]))
      addMaximum(op);
  });
  module.walk([](AttentionGradOp op) { addMaximum(op); });
  migrateSharding(module);
  migrateModuleAttributes(module);
  const Symbols symbols(module);
  for (const StateOp state : module.getOps<StateOp>())
    migrateState(state, symbols);
  for (const Function entry : module.getOps<Function>())
    migrateEntry(entry);
}

} // namespace ingot::ir
