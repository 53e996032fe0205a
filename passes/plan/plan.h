// What the user asks of the plan, the marks that a plan consists of, and the words that report it.
// All are stored in the module.
#pragma once

#include "ir/module.h"

#include <string>
#include <vector>

namespace ingot::passes {

/// On a forward op: a backward op that needs its result uses a copy of the op.
inline constexpr llvm::StringLiteral kRerun = "ingot.rerun";
/// On a scatter: its base is computed only now, in this many pieces.
inline constexpr llvm::StringLiteral kLateBase = "ingot.late_base";
/// On a trained parameter: its 16-bit copy is a state too.
inline constexpr llvm::StringLiteral kKeepsCopy = "ingot.keeps_copy";
/// On the module: no kernel moves in order to share a launch.
inline constexpr llvm::StringLiteral kUnbatched = "ingot.unbatched";

/// Each recomputes all that the one before does.
enum class RecomputeLevel : uint8_t { none, selective, full };

struct MemoryRequest {
  static MemoryRequest of(mlir::ModuleOp module);
  void storeIn(mlir::ModuleOp module) const;

  RecomputeLevel recompute = RecomputeLevel::none;
  /// The most bytes of the device's memory; 0 for no limit.
  int64_t budget = 0;
  /// Those whose scratch the budget covers.
  int64_t threads = 0;
};

/// Adds a sentence to what `ingot plan` tells the user. Any pass may.
void addDecision(mlir::ModuleOp module, const std::string& sentence);
std::vector<std::string> decisionsOf(mlir::ModuleOp module);

/// "1.5 GiB"
std::string describeBytes(int64_t bytes);

} // namespace ingot::passes
