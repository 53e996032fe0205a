// Checks every attribute against its record in ods/keys.td, and the module against its stage: what
// a pass guarantees holds from that pass on, so later passes rely on it without a test.
//
// A module without a stage is hand-written IR. The attributes that it has are checked, but none is
// required, and its symbols may have any names.

#include "ir/convolution.h"
#include "ir/memory_space.h"
#include "ir/scans.h"
#include "ir/stages.h"

#include <llvm/ADT/StringSet.h>

namespace ingot::ir {
namespace {

using Attributes = ArrayRef<mlir::NamedAttribute>;

/// The bits of `On` that describe an op.
unsigned holdersOf(Operation* op) {
  if (mlir::isa<mlir::ModuleOp>(op))
    return On::module;
  if (mlir::isa<StateOp, Function>(op))
    return mlir::isa<StateOp>(op) ? On::state : On::entry;
  if (mlir::isa_and_nonnull<FusionOp>(op->getParentOp()))
    return On::op;
  return On::op | On::unfused | (op->getNumResults() > 0 ? On::producer : On::none) |
         (mlir::isa<FusionOp, Collective, TransferOp>(op) || isMessage(op) ? On::launched
                                                                           : On::none);
}

/// The pass after which an op cannot stand directly in an entry point.
std::optional<Stage> passThatRemoves(Operation* op) {
  if (mlir::isa<StepMeanOp>(op))
    return Stage::count_targets;
  if (mlir::isa<StopGradientOp, CustomDerivativeOp>(op))
    return Stage::autodiff;
  if (mlir::isa<BoundaryOp>(op))
    return Stage::precision;
  if (mlir::isa<CrossEntropyOp, LinearCrossEntropyOp, LinearCrossEntropyGradOp>(op))
    return Stage::expand_loss;
  if (isConvolution(op))
    return Stage::expand_convolution;
  if (mlir::isa<GroupedMatmulOp, GroupedOuterOp>(op) && !op->hasAttr("sorted"))
    return Stage::sort_rows;
  if (mlir::isa<AccumulateOp, BlockSumsOp>(op))
    return Stage::data_parallel;
  if (mlir::isa<HandOverOp>(op))
    return Stage::split_stages;
  const bool isFused = mlir::isa<Primitive>(op) && !mlir::isa<ConcatOp, ConstantOp>(op);
  return isFused ? std::optional(Stage::fusion) : std::nullopt;
}

/// Checks an attribute's name, place and type. Returns its key, or null after an error.
const KeyRules* checkedKey(Operation* op, mlir::NamedAttribute attribute, unsigned holders) {
  const llvm::StringRef name = attribute.getName();
  const auto* key = llvm::find_if(kAllKeys, [&](const KeyRules* own) { return *own == name; });
  auto integer = mlir::dyn_cast<mlir::IntegerAttr>(attribute.getValue());
  if (key == kAllKeys.end())
    op->emitOpError() << "has the unknown attribute '" << name << "'; docs/ops.md lists them all";
  else if (((*key)->allowed & holders) == 0)
    op->emitOpError() << "cannot have the attribute '" << name << "' here";
  else if (!(*key)->hasType(attribute.getValue()))
    op->emitOpError() << "needs " << (*key)->type << " for '" << name << "', not "
                      << attribute.getValue();
  else if (integer &&
           (!integer.getType().isSignlessInteger(64) || integer.getInt() < (*key)->least))
    op->emitOpError() << "needs an i64 of at least " << (*key)->least << " for '" << name << "'";
  else
    return *key;
  return nullptr;
}

bool areStrings(mlir::Attribute attribute) {
  auto list = mlir::dyn_cast<mlir::ArrayAttr>(attribute);
  return list && llvm::all_of(list, llvm::IsaPred<mlir::StringAttr>);
}

/// Each check returns false after an error.
class Verifier {
public:
  explicit Verifier(mlir::ModuleOp module) : module_(module) {
    if (auto stage = module->getAttrOfType<StageAttr>(kStage))
      stage_ = stage.getAfter();
    for (const KeyRules* key : kAllKeys)
      if (key->required != On::none && stage_ >= key->from)
        required_.push_back(key);
  }

  bool run() {
    // MLIR comes here before it has verified the module's ops.
    for (Operation& op : *module_.getBody()) {
      auto entry = mlir::dyn_cast<Function>(op);
      if (entry ? !entry.getBody().hasOneBlock() : !mlir::isa<StateOp>(op))
        return refuse(&op, "is neither a state nor an entry point of one block");
      if (mlir::failed(op.getName().verifyInvariants(&op)))
        return false;
    }
    const auto check = [&](Operation* op) {
      return mlir::WalkResult(mlir::success(
          checkAttributes(op, op->getRawDictionaryAttrs().getValue(), holdersOf(op))));
    };
    if (module_->walk<mlir::WalkOrder::PreOrder>(check).wasInterrupted() ||
        mlir::failed(verifyShardings(module_)) || mlir::failed(verifyStages(module_)))
      return false;
    if (!stage_)
      return !module_->hasAttr(kSteps) || refuse(module_, "lacks the attribute '" + kStage + "'");
    const Symbols symbols(module_);
    return checkModule(symbols) &&
           llvm::all_of(module_.getOps<StateOp>(),
                        [&](auto x) { return checkState(x, symbols); }) &&
           llvm::all_of(module_.getOps<Function>(), [&](auto x) { return checkEntry(x, symbols); });
  }

private:
  static bool refuse(Operation* op, const llvm::Twine& reason) {
    return mlir::succeeded(op->emitOpError(reason));
  }

  bool checkAttributes(Operation* op, Attributes attributes, unsigned holders) const {
    for (const mlir::NamedAttribute attribute : attributes) {
      const KeyRules* key = checkedKey(op, attribute, holders);
      if (!key)
        return false;
      if (stage_ && (stage_ < key->from || (key->until && stage_ >= key->until)))
        return refuse(op, "cannot have the attribute '" + *key + "' at the stage '" +
                              stringifyStage(*stage_) + "'");
    }
    for (const KeyRules* key : required_)
      if ((key->required & holders) != 0 &&
          llvm::none_of(attributes, [&](auto own) { return own.getName() == *key; }))
        return refuse(op, "lacks the attribute '" + *key + "'");
    return true;
  }

  bool checkModule(const Symbols& symbols) {
    const auto isPair = [](mlir::Attribute pair) {
      return areStrings(pair) && mlir::cast<mlir::ArrayAttr>(pair).size() == 2;
    };
    if (!areStrings(kDecisions.of(module_)) || !llvm::all_of(kMetadata.of(module_), isPair))
      return refuse(module_, "needs strings as its decisions, and pairs of them as its metadata");
    for (const StepAttr step : kSteps.of(module_)) {
      if (!symbols.entry(step.getName(), Phase::accumulate) ||
          !steps_.insert(step.getName()).second)
        return refuse(module_, "lists the step '" + step.getName() + "' twice, or lacks its entry");
      for (const GroupAttr group : step.getGroups())
        for (const mlir::FlatSymbolRefAttr parameter : group.getParameters())
          if (!checkReferences(module_, {}, parameter.getValue(), symbols))
            return false;
    }
    return true;
  }

  bool checkReferences(Operation* op, llvm::StringRef step, llvm::StringRef parameter,
                       const Symbols& symbols) const {
    if (!step.empty() && !steps_.contains(step)) {
      op->emitOpError("names the unknown step '" + step + "'").attachNote(module_->getLoc())
          << "the steps are listed here";
      return false;
    }
    StateOp state = symbols.state(parameter);
    return parameter.empty() || (state && state.getRole() == Role::parameter) ||
           refuse(op, "names '" + parameter + "', which is no parameter");
  }

  /// A symbol follows from the fields, so a missing or misspelt field shows as a wrong symbol.
  static bool checkName(Operation* op, const std::string& expected) {
    return mlir::SymbolTable::getSymbolName(op) == expected ||
           refuse(op, "has attributes that do not fit its name: they describe '" + expected + "'");
  }

  bool checkState(StateOp state, const Symbols& symbols) const {
    constexpr std::array kControls = {kRandomStream, kMicroBatch, kMicroBatches, kRank, kPiece};
    const StateId id = StateId::of(state);
    if (!state.getFill())
      return refuse(state, "lacks the attribute 'fill'");
    if (!llvm::is_contained({Role::parameter, Role::user, Role::cache, Role::control}, id.role))
      return checkName(state, id.name()) && checkReferences(state, id.step, id.parameter, symbols);
    if ((id.role == Role::control) != llvm::is_contained(kControls, state.getSymName()))
      return refuse(state, "must have the role control if and only if the host sets it");
    return (id.step.empty() && id.label().empty()) ||
           refuse(state, "cannot have a step, a key, a parameter or a purpose");
  }

  bool checkEntry(Function entry, const Symbols& symbols) const {
    const EntryAttr fields = kEntry.of(entry);
    const llvm::StringRef parameter = fields.getParameter() ? fields.getParameter().getValue() : "";
    const std::string name = entryName(fields.getPhase(), fields.getStep(),
                                       parameter.empty() ? fields.getName() : parameter);
    const mlir::IntegerAttr chunk = kModelChunk.of(entry);
    if (!checkName(entry, chunkName(name, chunk ? chunk.getInt() : 0)) ||
        !checkReferences(entry, fields.getStep(), parameter, symbols))
      return false;
    for (const unsigned i : llvm::seq(entry.getNumArguments()))
      if (!checkAttributes(entry, mlir::function_interface_impl::getArgAttrs(entry, i),
                           On::argument))
        return false;
    for (const unsigned i : llvm::seq(entry.getNumResults())) {
      if (!checkAttributes(entry, entry.getResultAttrs(i), On::result))
        return false;
      if (entry.getResultAttrs(i).size() != 1 ||
          (entry.getResultAttr(i, kCheck) && i + 1 == entry.getNumResults()))
        return refuse(entry, "needs '" + kName + "' on result " + llvm::Twine(i) + ", or '" +
                                 kCheck + "' and another result");
    }
    // MLIR has not yet verified the ops that the analysis relies on.
    for (Operation& op : entry.front())
      if (isScanOp(&op) && mlir::failed(op.getName().verifyInvariants(&op)))
        return false;
    if (mlir::failed(Scans(entry.front()).verify(entry.front())))
      return false;
    int64_t launch = -1;
    return llvm::all_of(entry.front(), [&](Operation& op) { return checkOp(&op, launch); });
  }

  /// `launch` is the number of the latest launch before `op`.
  bool checkOp(Operation* op, int64_t& launch) const {
    if (const std::optional<Stage> pass = passThatRemoves(op); pass && stage_ >= pass)
      return refuse(op, "cannot stand here once the pass '" + stringifyStage(*pass) + "' has run");
    if (stage_ < Stage::offload)
      return true;
    for (const Value operand : op->getOperands())
      if (placeOf(operand) != placeOf(op) && !mlir::isa<TransferOp>(op))
        return mlir::succeeded(refuseOtherSpace(op, operand.getLoc()));
    if (const auto own = kLaunch.of(op)) {
      if (own.getInt() != launch && own.getInt() != launch + 1)
        return refuse(op, "must be in the launch of the op before it, or in the next");
      launch = own.getInt();
    }
    const auto offsets = kOffsets.of(op);
    return !offsets || offsets.size() == op->getNumResults() ||
           refuse(op, "needs one offset for each result");
  }

  mlir::ModuleOp module_;
  std::optional<Stage> stage_;
  SmallVector<const KeyRules*> required_;
  llvm::StringSet<> steps_;
};

} // namespace

mlir::LogicalResult IngotDialect::verifyOperationAttribute(Operation* op,
                                                           mlir::NamedAttribute attribute) {
  auto module = mlir::dyn_cast<mlir::ModuleOp>(op);
  if (!module)
    return mlir::success(checkedKey(op, attribute, holdersOf(op)) != nullptr);
  // MLIR asks once for each of the dialect's attributes, and one look at the module is enough.
  const auto isOurs = [&](mlir::NamedAttribute own) { return own.getNameDialect() == this; };
  return mlir::success(attribute != *llvm::find_if(op->getDiscardableAttrs(), isOurs) ||
                       Verifier(module).run());
}

} // namespace ingot::ir
