// Tidying a block after a pass has rewired it.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/SmallVector.h>
#include <mlir/IR/Block.h>
#include <mlir/IR/ValueRange.h>

#include <utility>

namespace ingot::ir {

/// The first op must come before the second, although the second uses none of its results.
using Precedence = std::pair<mlir::Operation*, mlir::Operation*>;

/// Moves ops down until each follows all it depends on, and otherwise keeps their order. If there
/// is a cycle it changes nothing and returns, in order, the ops that it could not place.
llvm::SmallVector<mlir::Operation*> sortByDependence(mlir::Block& block,
                                                     llvm::ArrayRef<Precedence> precedences = {});

/// The ops that `roots` are computed from, each after its operands, in an order that does not
/// depend on where they stand. Given `within`, the search stops at other ops.
llvm::SmallVector<mlir::Operation*>
opsBehind(mlir::ValueRange roots, const llvm::DenseSet<mlir::Operation*>* within = nullptr);

void eraseDeadOps(mlir::Block& block);

} // namespace ingot::ir
