// The conventions of an Ingot module: its stage, its entry points and its states. The frontend, the
// passes and the program writer all meet here. ods/keys.td lists the module's attributes.
#pragma once

#include "ir/ops.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <map>
#include <string>

namespace ingot::ir {

using Function = mlir::func::FuncOp;

/// Gives the module the initial value of each required attribute that it lacks.
void addDefaults(mlir::ModuleOp module);

/// Advances the module's stage. Hand-written IR has no stage, and gets none.
void recordPass(mlir::ModuleOp module, llvm::StringRef pass);
/// The name of the last pass that ran, or "frontend".
llvm::StringRef lastPass(mlir::ModuleOp module);
inline bool hasRun(mlir::ModuleOp module, Stage pass) {
  return kStage.of(module).getAfter() >= pass;
}

/// The user's description of the model, which the program keeps.
using Metadata = std::map<std::string, std::string, std::less<>>;
Metadata metadataOf(mlir::ModuleOp module);
void storeMetadata(mlir::ModuleOp module, const Metadata& metadata);

/// Nothing for a function of hand-written IR that does not say.
std::optional<Phase> phaseOf(Function entry);
inline llvm::StringRef stepOf(Function entry) { return kEntry.of(entry).getStep(); }
/// The user's name for a function, a step's further shape or a lone evaluation; else empty.
inline llvm::StringRef givenNameOf(Function entry) { return kEntry.of(entry).getName(); }
/// In the module's order, which is that of the training steps.
SmallVector<Function> entriesOf(mlir::ModuleOp module, Phase phase);
/// The symbol of the entry point with these fields, such as "$train/apply". `name` is the
/// parameter's or the given one.
std::string entryName(Phase phase, llvm::StringRef step = {}, llvm::StringRef name = {});

/// Whether the step runs its optimizer's rule as a trial first.
bool triesUpdate(mlir::ModuleOp module, llvm::StringRef step);

/// The fields that identify a state of a training step, or a weight's 16-bit copy.
struct StateId {
  static StateId of(StateOp state);
  /// A report, or a counter or a sum that the compiler keeps beside the optimizer's states.
  static StateId of(llvm::StringRef step, Purpose purpose, std::optional<llvm::StringRef> key = {});

  /// What users know the state by within its step and role, such as "head/weight/$moment1".
  std::string label() const;
  /// The state's symbol, which checkpoints store: "$<step>/<role>/<label>". No path of the user's
  /// starts with '$'.
  std::string name() const;

  llvm::StringRef step;
  Role role;
  std::optional<llvm::StringRef> key = {};
  llvm::StringRef parameter = {};
  std::optional<Purpose> purpose = {};
};

/// The states of the role `control`, which the host sets before it runs an entry point.
inline constexpr llvm::StringLiteral kRandomStream = "$random_stream";
inline constexpr llvm::StringLiteral kMicroBatch = "$micro_batch";
inline constexpr llvm::StringLiteral kMicroBatches = "$micro_batches";
inline constexpr llvm::StringLiteral kRank = "$rank";
inline constexpr llvm::StringLiteral kPiece = "$piece";

/// Finds a module's states and entry points, and declares states on first use.
class Symbols {
public:
  explicit Symbols(mlir::ModuleOp module) : module_(module), table_(module) {}

  /// These give null for what the module lacks.
  StateOp state(llvm::StringRef name) const { return table_.lookup<StateOp>(name); }
  StateOp state(const StateId& id) const { return state(id.name()); }
  StateOp parameterOf(StateOp state) const;
  Function entry(llvm::StringRef name) const { return table_.lookup<Function>(name); }
  Function entry(llvm::StringRef step, Phase phase) const { return entry(entryName(phase, step)); }
  Function entry(Phase phase) const { return entry(entryName(phase)); }
  /// A step's states of one role, in the module's order.
  SmallVector<StateOp> states(llvm::StringRef step, Role role) const;

  StateOp declare(llvm::StringRef name, Role role, Type type, double fill = 0);
  StateOp declare(const StateId& id, Type type, double fill = 0);
  StateOp control(llvm::StringRef name);
  void erase(StateOp state) { table_.erase(state); }

  /// Adds a function without arguments that returns nothing.
  Function addEntry(Phase phase, llvm::StringRef step = {}, StateOp parameter = {},
                    llvm::StringRef name = {});

private:
  mlir::ModuleOp module_;
  mlir::SymbolTable table_;
};

/// Stores the id's fields in the state.
void identify(StateOp state, const StateId& id);

/// Whether the state is the gradient of a parameter, and not of an input.
inline bool isWeightGradient(StateOp state) {
  return state.getRole() == Role::gradient && state->hasAttr(kParameter);
}

/// Adds `value` to what the step's earlier micro-batches left in `state`.
void accumulateInto(Builder& b, Symbols& symbols, StateOp state, Value value);

/// Appends an argument or a result to an entry point.
Value addInput(Function entry, Type type, llvm::StringRef name, mlir::Location location);
void addOutput(Function entry, Value value, llvm::StringRef name);
void addOutput(Function entry, Value value, CheckAttr check);
llvm::StringRef inputName(mlir::BlockArgument input);

/// Where an op came from: a line of the user's source, inside the layer at `path`.
struct Origin {
  static Origin of(mlir::Location location);
  mlir::Location toLocation(mlir::MLIRContext* context) const;

  std::string file;
  unsigned line = 0;
  std::string path;
};

} // namespace ingot::ir
