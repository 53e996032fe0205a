// The conventions of an Ingot module: its options, its entry points, the marks on its ops and the
// names of its state. The frontend, the passes and the program writer all meet here.
#pragma once

#include "ir/ops.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <map>
#include <string>

namespace ingot::ir {

using Function = mlir::func::FuncOp;

// Marks on ops. An op that a pass derives from another inherits them.

/// The op is in an fp32 island.
inline constexpr llvm::StringLiteral kFp32 = "ingot.fp32";
/// The numbers of the recompute regions that the op is in, the outermost first.
inline constexpr llvm::StringLiteral kRecompute = "ingot.recompute";
/// The op runs in the backward pass.
inline constexpr llvm::StringLiteral kBackward = "ingot.backward";

/// On a write from `accumulateInto`, whose value is select(first, term, state + term).
inline constexpr llvm::StringLiteral kAccumulates = "ingot.accumulates";

// Attributes of an entry point's arguments and results.

/// What users call an input or an output.
inline constexpr llvm::StringLiteral kName = "ingot.name";
/// On a result that holds a bad index's position; the next result holds the index. A dictionary of
/// `input`, `shape`, `limit` and `location`.
inline constexpr llvm::StringLiteral kCheck = "ingot.check";

// What scheduling and the memory plan decide.

/// On a fusion or a collective: the number of its launch, counted from 0 in each entry point.
inline constexpr llvm::StringLiteral kLaunch = "ingot.launch";
/// On an op, an array: where each result starts in the arena. On a state or an argument, a number.
inline constexpr llvm::StringLiteral kOffset = "ingot.offset";
/// On the module: the arena's lasting bytes, and those that follow them.
inline constexpr llvm::StringLiteral kStateBytes = "ingot.state_bytes";
inline constexpr llvm::StringLiteral kTransientBytes = "ingot.transient_bytes";

/// On the module: the last pass that ran.
inline constexpr llvm::StringLiteral kStage = "ingot.stage";

enum class Device : uint8_t { cpu, cuda };

/// What the user asked for. It is stored in the module, so any dump compiles on by itself.
struct Options {
  static Options of(mlir::ModuleOp module);
  void storeIn(mlir::ModuleOp module) const;

  /// f32, bf16 or f16.
  Type precision;
  /// The type that holds frozen weights; null for the one that the entry points read them in.
  Type frozen;
  bool fp32Residuals = false;
  bool lossScaling = false;
  bool fusion = true;
  Device device = Device::cpu;
  bool bufferReuse = true;
};

struct GroupInfo {
  std::string name;
  std::vector<std::string> parameters;
  double rateScale = 1;
  double weightDecay = 0;
};

/// A training step. Its entry points are the functions "$<name>/<phase>".
struct StepInfo {
  std::string name;
  std::vector<GroupInfo> groups;
};

std::vector<StepInfo> stepsOf(mlir::ModuleOp module);
void storeSteps(mlir::ModuleOp module, ArrayRef<StepInfo> steps);

/// The user's words about the model, which the program keeps.
using Metadata = std::map<std::string, std::string, std::less<>>;
Metadata metadataOf(mlir::ModuleOp module);
void storeMetadata(mlir::ModuleOp module, const Metadata& metadata);

inline constexpr llvm::StringLiteral kInitialize = "$initialize";
inline constexpr llvm::StringLiteral kPredict = "$predict";

enum class Phase : uint8_t {
  /// Sums the counts of targets over the micro-batches, before any of them accumulates.
  count,
  /// One micro-batch's forward and backward pass. The frontend's version returns the loss.
  accumulate,
  /// The update, once a step.
  apply,
  /// Returns the loss with dropout off.
  evaluate,
};

std::string entryName(llvm::StringRef step, Phase phase);
/// "$<step>/<role>/<key>". No path of the user's starts with '$'.
std::string stateName(llvm::StringRef step, Role role, llvm::StringRef key);

/// The entry point that gives, in f32, the first values of a frozen weight that is held in 16 bits:
/// the piece of the whole tensor that the state `kPiece` numbers.
std::string initialEntryName(llvm::StringRef parameter);
/// The state that holds a trained weight's 16-bit copy, if the plan keeps one.
std::string copyName(llvm::StringRef parameter);

/// The state that the host sets before it runs an entry point.
inline constexpr llvm::StringLiteral kRandomStream = "$random_stream";
inline constexpr llvm::StringLiteral kMicroBatch = "$micro_batch";
inline constexpr llvm::StringLiteral kMicroBatches = "$micro_batches";
inline constexpr llvm::StringLiteral kRank = "$rank";
inline constexpr llvm::StringLiteral kPiece = "$piece";

/// Finds a module's states and entry points by name, and declares states on first use.
class Symbols {
public:
  explicit Symbols(mlir::ModuleOp module) : module_(module), table_(module) {}

  /// These give null for a name that the module lacks.
  StateOp state(llvm::StringRef name) const { return table_.lookup<StateOp>(name); }
  Function entry(llvm::StringRef name) const { return table_.lookup<Function>(name); }
  Function entry(llvm::StringRef step, Phase phase) const { return entry(entryName(step, phase)); }
  /// A step's states of one role, in the module's order.
  SmallVector<StateOp> states(llvm::StringRef step, Role role) const;

  StateOp declare(llvm::StringRef name, Role role, Type type, double fill = 0);
  StateOp declare(llvm::StringRef step, Role role, llvm::StringRef key, Type type, double fill = 0);
  /// One of the states that the host sets.
  StateOp control(llvm::StringRef name);
  void erase(StateOp state) { table_.erase(state); }

  /// Adds a function without arguments that returns nothing.
  Function addEntry(llvm::StringRef name);

private:
  mlir::ModuleOp module_;
  mlir::SymbolTable table_;
};

/// `value` added to what the step's earlier micro-batches left in `state`, which is written.
void accumulateInto(Builder& b, Symbols& symbols, StateOp state, Value value);

/// Appends an argument or a result to an entry point.
Value addInput(Function entry, Type type, llvm::StringRef name, mlir::Location location);
void addOutput(Function entry, Value value, llvm::StringRef attribute, mlir::Attribute content);
llvm::StringRef inputName(mlir::BlockArgument input);

/// Where an op came from: a line of the user's, inside the layer at `path`.
struct Origin {
  static Origin of(mlir::Location location);
  mlir::Location toLocation(mlir::MLIRContext* context) const;

  std::string file;
  unsigned line = 0;
  std::string path;
};

} // namespace ingot::ir
