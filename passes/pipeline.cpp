#include "passes/pipeline.h"

#include "passes/choose_plan.h"
#include "passes/expand_convolution.h"
#include "passes/passes.h"

#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Pass/PassRegistry.h>

#include <array>

namespace ingot::passes {
namespace {

struct Stage {
  llvm::StringLiteral name;
  /// Null for the one stage that runs the others: see `trial`.
  void (*run)(mlir::ModuleOp);
  llvm::StringLiteral summary;
};

constexpr Stage kSimplify = {"simplify", simplify, "Fold constants, drop duplicates and dead code"};

constexpr std::array kPipeline = {
    // The forward graph. What these passes find is hard to see once the backward pass uses it too.
    kSimplify,
    Stage{"count-targets", countTargets, "Normalise losses by the whole step's count of targets"},
    Stage{"recognize-loss", recognizeLoss, "Join a linear layer and its cross-entropy"},
    Stage{"mark-residuals", markResiduals, "Find the sums around skip connections"},

    // The training step, still all in fp32.
    Stage{"autodiff", autodiff, "Add the backward pass"},
    kSimplify,
    Stage{"check-indices", checkIndices, "Report indices that are out of range"},
    Stage{"merge-loss", mergeLoss, "Take a fused loss from its gradient's logits"},

    // Every rounding and the order of every sum. The update is guarded once each gradient has the
    // shape that it keeps on a rank. FMAs come last, to see the final graph.
    Stage{"precision", precision, "Round to 16 bits outside fp32 islands"},
    Stage{"expand-loss", expandLoss, "Spell out cross-entropies, in chunks of rows"},
    Stage{"expand-convolution", expandConvolution, "Spell out convolutions as matmuls of windows"},
    Stage{"tensor-parallel", tensorParallel, "Split layers among the ranks of a tensor group"},
    Stage{"expert-parallel", expertParallel, "Spread the experts of each mixture over ranks"},
    Stage{"guard-update", guardUpdate, "Unscale and clip gradients, and skip non-finite steps"},
    Stage{"loss-scaling", lossScaling, "Adjust the dynamic loss scale"},
    Stage{"split-reductions", splitReductions, "Reduce one axis at a time, long ones in blocks"},
    kSimplify,
    Stage{"form-fma", formFma, "Contract multiplications into additions"},

    // The plan. Nothing from here on changes a bit of any result. No simplify may follow recompute:
    // it would merge the copies again. Under a budget, choose-plan tries all that follows it on
    // clones of the module.
    Stage{"recompute-regions", recomputeRegions, "Run the user's regions again in backward"},
    Stage{"choose-plan", nullptr, "Mark what to trade for memory"},
    Stage{"defer-tied-gradient", deferTiedGradient,
          "Leave a head's gradient until its embedding's"},
    Stage{"recompute", recompute, "Run the marked ops again in the backward pass"},
    Stage{"data-parallel", dataParallel, "Share micro-batches and state among the data ranks"},
    Stage{"offload", offload, "Keep state in the host's memory, and update it there"},
    Stage{"fusion", fusion, "Group ops into kernels"},
    Stage{"offload-activations", offloadActivations, "Save activations in the host's memory"},
    Stage{"schedule", schedule, "Order the kernels and group them into launches"},
    Stage{"memory-plan", memoryPlan, "Give every buffer its place in the arena"},
};

/// Whether `work` emitted no error.
bool succeeds(mlir::ModuleOp module, llvm::function_ref<void()> work) {
  bool failed = false;
  const mlir::ScopedDiagnosticHandler watch(module.getContext(), [&](mlir::Diagnostic& diagnostic) {
    failed |= diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error;
    return mlir::failure(); // Passes it on to the handlers that report it.
  });
  work();
  return !failed;
}

/// A `Trial`. It spares itself the verifier, which will see the plan that is chosen.
int64_t trial(mlir::ModuleOp module, const Overhead& overhead) {
  const auto* chooser = llvm::find_if(kPipeline, [](const Stage& stage) { return !stage.run; });
  for (const Stage& stage : llvm::make_range(chooser + 1, kPipeline.end()))
    if (!succeeds(module, [&] { stage.run(module); }))
      return 0;
  return module->getAttrOfType<mlir::IntegerAttr>(kStateBytes).getInt() +
         module->getAttrOfType<mlir::IntegerAttr>(kTransientBytes).getInt() +
         (overhead ? overhead(module) : 0);
}

class StagePass : public mlir::PassWrapper<StagePass, mlir::OperationPass<mlir::ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StagePass)

  explicit StagePass(const Stage& stage, Observer observer = {}, Overhead overhead = {})
      : stage_(stage), argument_(("ingot-" + stage.name).str()), observer_(std::move(observer)),
        overhead_(std::move(overhead)) {}

  llvm::StringRef getName() const override { return stage_.name; }
  llvm::StringRef getArgument() const override { return argument_; }
  llvm::StringRef getDescription() const override { return stage_.summary; }

  void getDependentDialects(mlir::DialectRegistry& registry) const override {
    registry.insert<IngotDialect, mlir::func::FuncDialect>();
  }

  void runOnOperation() override {
    if (!succeeds(getOperation(), [&] { runStage(); })) {
      signalPassFailure();
      return;
    }
    getOperation()->setAttr(kStage, mlir::StringAttr::get(&getContext(), stage_.name));
    if (observer_)
      observer_(stage_.name, getOperation());
  }

private:
  void runStage() {
    if (stage_.run)
      stage_.run(getOperation());
    else
      choosePlan(getOperation(), [&](mlir::ModuleOp clone) { return trial(clone, overhead_); });
  }

  Stage stage_;
  std::string argument_;
  Observer observer_;
  Overhead overhead_;
};

void addPipeline(mlir::OpPassManager& manager, const Observer& observer, const Overhead& overhead) {
  for (const Stage& stage : kPipeline)
    manager.addPass(std::make_unique<StagePass>(stage, observer, overhead));
}

} // namespace

mlir::LogicalResult runPipeline(mlir::ModuleOp module, const Observer& observer,
                                const Overhead& overhead) {
  mlir::PassManager manager(module.getContext());
  addPipeline(manager, observer, overhead);
  return manager.run(module);
}

void registerPasses() {
  for (const Stage& stage : kPipeline)
    mlir::registerPass([stage] { return std::make_unique<StagePass>(stage); });
  const mlir::PassPipelineRegistration<> pipeline(
      "ingot-pipeline", "Every pass, in order",
      [](mlir::OpPassManager& manager) { addPipeline(manager, {}, {}); });
}

} // namespace ingot::passes
