// Runs a replay one op at a time. Without fusion every op is a kernel and gives the same bits as
// when it is fused, so the stepper sees exactly what the step computed.
#pragma once

#include "frontend/driver/compile_module.h"
#include "ir/module.h"

#include <ingot/debug.h>

#include <memory>

namespace ingot {
class Rehearsal;
class World;
} // namespace ingot

namespace ingot::detail {

/// The IR that a replay's program was compiled from, without the parts that cannot cause a skipped
/// step.
class StepSource {
public:
  explicit StepSource(const Replay& replay);

  mlir::ModuleOp module() const { return parsed_.get(); }
  mlir::OwningOpRef<mlir::ModuleOp> copy() const { return module().clone(); }
  /// Whether no pass has seen the module, so that its precision can still change.
  bool isFromFrontend() const { return ir::lastPass(module()) == passes::kFrontend; }

private:
  ParsedModule parsed_;
};

class Stepper {
public:
  /// Sees the floating-point values of an entry point, each after those that it depends on.
  using Visitor = llvm::function_ref<void(mlir::Value value, const std::vector<float>& elements)>;

  /// Compiles a copy of a `StepSource`.
  Stepper(const Replay& replay, mlir::OwningOpRef<mlir::ModuleOp> module, float lossScale);
  ~Stepper();

  mlir::ModuleOp module() const { return *module_; }
  /// Null if the step has none.
  ir::Function entry(ir::Phase phase) const;
  const World& world() const;

  /// Runs an entry point on this rank's micro-batch `round`. The visitor may be null.
  void run(ir::Phase phase, int round, Visitor visit);
  /// Hands over the module, so that its values outlive the device's memory. Nothing can run
  /// afterwards.
  mlir::OwningOpRef<mlir::ModuleOp> releaseModule() { return std::move(module_); }

private:
  const Replay& replay_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  std::unique_ptr<Rehearsal> rehearsal_;
};

/// The op that computes a value of a stepper, inside its fusion. Null if elements only move.
mlir::Operation* computationOf(mlir::Value value);
/// The floating-point operands of the op that defines the value.
llvm::SmallVector<mlir::Value> inputsOf(mlir::Value value);
Contents contentsOf(mlir::Value value, const std::vector<float>& elements);

} // namespace ingot::detail
