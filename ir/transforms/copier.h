#pragma once

#include "ir/ops.h"

#include <mlir/IR/IRMapping.h>

#include <functional>

namespace ingot::ir {

/// Copies what a value depends on to a builder's insertion point, each op once. The ops come in
/// depth-first order of their operands, which the order they stood in has no bearing on.
class Copier {
public:
  explicit Copier(mlir::OpBuilder& builder) : builder_(builder) {}

  Value copy(Value root);

  /// Optional: another value of the source to copy in place of this one, or null.
  std::function<Value(Value)> standIn;
  /// A value of the target at which copying stops, or null to copy the defining op. It must answer
  /// for every block argument.
  std::function<Value(Value)> leaf;

private:
  mlir::OpBuilder& builder_;
  mlir::IRMapping copies_;
};

} // namespace ingot::ir
