// The stages of a pipeline that hold each state.
#pragma once

#include "ir/stages.h"

#include <llvm/ADT/SmallBitVector.h>

namespace ingot::passes::pipeline {

using namespace ingot::ir;

/// Some of an entry point's chunks, or of the stages.
using Places = llvm::SmallBitVector;

/// A state is held wherever something reads it. Once it is `settled` its readers come to it
/// instead. A weight and its 16-bit copy go together.
class Holders {
public:
  /// States with a home start there. What the host sets or reads after each step is everywhere.
  Holders(mlir::ModuleOp module, const Symbols& symbols);

  const Places& of(llvm::StringRef state) const { return find(state).stages; }
  bool isSettled(llvm::StringRef state) const { return find(state).isSettled; }
  bool isEverywhere(llvm::StringRef state) const { return find(state).isEverywhere; }

  /// Returns whether that stage is a new one.
  bool add(llvm::StringRef state, int64_t stage);
  /// Settles the states that have a stage.
  void settle();
  /// Gives the others the first stage.
  void placeTheRest();
  /// Marks the module's states with their holders, in place of their homes.
  void store() const;

private:
  struct Holding {
    Places stages;
    bool isSettled = false;
    bool isEverywhere = false;
  };

  const Holding& find(llvm::StringRef state) const { return holdings_[numbers_.at(state)]; }

  mlir::ModuleOp module_;
  std::vector<Holding> holdings_;
  llvm::StringMap<size_t> numbers_;
};

} // namespace ingot::passes::pipeline
