#pragma once

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

#include <cmath>
#include <string>

namespace ingot::passes {

/// A copy of the module as a pass left it.
struct Snapshot {
  std::string pass;
  mlir::OwningOpRef<mlir::ModuleOp> module;
};

/// Interprets each snapshot on made-up inputs, and emits an error for the first pass that changes a
/// result, at the first op that differs.
///
/// For the passes that decide the arithmetic the interpreter rounds nothing, so their results must
/// agree closely whatever the precision; their roundings are checked against the precision table.
/// The passes that only plan must keep every bit.
mlir::LogicalResult findWrongPass(llvm::ArrayRef<Snapshot> snapshots);

/// The norm of the difference. Equal infinities, and two NaNs, do not differ.
template <class Values> double distance(const Values& a, const Values& b) {
  double squares = 0;
  for (auto [x, y] : llvm::zip(a, b))
    if (x != y && !(std::isnan(x) && std::isnan(y)))
      squares += std::pow(static_cast<double>(x) - y, 2);
  return std::isnan(squares) || a.size() != b.size() ? HUGE_VAL : std::sqrt(squares);
}

/// The norm of the finite elements.
template <class Values> double magnitude(const Values& values) {
  double squares = 0;
  for (const double x : values)
    squares += std::isfinite(x) ? x * x : 0;
  return std::sqrt(squares);
}

} // namespace ingot::passes
