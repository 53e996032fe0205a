#include "passes/pipeline.h"

#include "passes/passes.h"

#include <ingot/stop.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Pass/PassRegistry.h>

#include <array>

namespace ingot::passes {
namespace {

struct Stage {
  llvm::StringLiteral name;
  /// Null for choose-plan, which runs the later stages itself.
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
    Stage{"mark-linear", markLinear, "Find the linear layers that multiply in fp8"},

    // The training step, still all in fp32.
    Stage{"autodiff", autodiff, "Add the backward pass"},
    kSimplify,
    Stage{"check-indices", checkIndices, "Report indices that are out of range"},
    Stage{"merge-loss", mergeLoss, "Take a fused loss from its gradient's logits"},

    // Every rounding and the order of every sum. The update is guarded once each gradient has the
    // shape that it keeps on a rank. FMAs come last, to see the final graph.
    Stage{"precision", precision, "Round to 16 bits outside fp32 regions"},
    Stage{"quantize", quantize, "Scale the operands of those layers, and round them to fp8"},
    Stage{"frozen-weights", frozenWeights, "Hold the weights that no step trains in 16 bits"},
    Stage{"context-parallel", contextParallel, "Split sequences among a context group's ranks"},
    Stage{"expand-loss", expandLoss, "Spell out cross-entropies, and run heads in chunks of rows"},
    Stage{"expand-convolution", expandConvolution, "Spell out convolutions as matmuls of windows"},
    Stage{"tensor-parallel", tensorParallel, "Split layers among the ranks of a tensor group"},
    Stage{"expert-parallel", expertParallel, "Spread the experts of each mixture over ranks"},
    Stage{"sort-rows", sortRows, "Sort the rows of each grouped product by group"},
    Stage{"guard-update", guardUpdate, "Unscale and clip gradients, and skip non-finite steps"},
    Stage{"loss-scaling", lossScaling, "Adjust the dynamic loss scale"},
    Stage{"split-reductions", splitReductions, "Reduce one axis at a time, long ones in blocks"},
    kSimplify,
    Stage{"pack-weights", packWeights,
          "Hold frozen weights in NF4, and expand them for each product"},
    Stage{"library-attention", libraryAttention, "Ready attention for cuDNN"},
    Stage{kLastArithmeticPass, formFma, "Contract exact multiplications into additions"},

    // The plan. Nothing from here on changes a bit of any result. No simplify may follow recompute:
    // it would merge the copies again. Under a budget, choose-plan tries all that follows it on
    // clones of the module.
    Stage{"align-steps", alignSteps, "Pad the rows that loops read and write in place"},
    Stage{"cut-stages", cutStages, "Cut each step into a pipeline's chunks"},
    Stage{"recompute-regions", recomputeRegions, "Run the user's regions again in backward"},
    Stage{"choose-plan", nullptr, "Mark what to trade for memory"},
    Stage{"defer-tied-gradient", deferTiedGradient,
          "Leave a head's gradient until its embedding's"},
    Stage{"recompute", recompute, "Run the marked ops again in the backward pass"},
    Stage{"segment-scans", segmentScans, "Run the marked loops again, segment by segment"},
    Stage{"weight-copies", weightCopies, "Keep 16-bit copies of weights, or round layer by layer"},
    Stage{"dropout-masks", dropoutMasks, "Keep attention's dropout masks for the backward pass"},
    Stage{"sparse-rows", sparseRows, "Update only the rows of a table that a step looks up"},
    Stage{"data-parallel", dataParallel, "Share micro-batches and state among the data ranks"},
    Stage{"split-stages", splitStages, "Give each chunk of a pipeline its own functions"},
    Stage{"offload", offload, "Keep state in the host's memory, and update it there"},
    Stage{"fusion", fusion, "Group ops into kernels"},
    Stage{"offload-activations", offloadActivations, "Save activations in the host's memory"},
    Stage{"schedule", schedule, "Order the kernels and group them into launches"},
    Stage{"memory-plan", memoryPlan, "Give every buffer its place in the arena"},
};

/// The position of the first stage with this name, or else the pipeline's length.
size_t positionOf(llvm::StringRef name) {
  return std::ranges::find(kPipeline, name, &Stage::name) - kPipeline.begin();
}

/// How many of the stages lie behind a module.
size_t stagesRun(mlir::ModuleOp module) {
  const StageAttr stage = kStage.of(module);
  const size_t next = stage.getAfter() == ir::Stage::frontend
                          ? 0
                          : positionOf(stringifyStage(stage.getAfter())) + 1;
  return stage.getSimplified() && next < kPipeline.size() && kPipeline[next].name == kSimplify.name
             ? next + 1
             : next;
}

/// The verifier follows every pass, and takes a third of the compile time of a graph that outgrows
/// the caches.
bool isHuge(mlir::ModuleOp module, bool planOnly) {
  // Without native code to make, the verifier's share is far larger.
  const size_t mostOps = planOnly ? 5'000 : 200'000;
  size_t ops = 0;
  for (Function entry : module.getOps<Function>())
    ops += entry.front().getOperations().size();
  return ops > mostOps;
}

/// Changes with any op in the module. MLIR's OperationFingerPrint takes a SHA-1, which is slow.
llvm::hash_code hashOfOps(mlir::ModuleOp module) {
  llvm::hash_code hash = 0;
  module.getBody()->walk([&](Operation* op) {
    hash = llvm::hash_combine(hash, op, op->getName(), op->getBlock(), op->getRawDictionaryAttrs(),
                              op->hashProperties());
    for (const Value operand : op->getOperands())
      hash = llvm::hash_combine(hash, operand, operand.getType());
    for (const Type type : op->getResultTypes())
      hash = llvm::hash_combine(hash, type);
  });
  return hash;
}

/// Half of the passes leave most models alone. If the ops still have the hash `verified`, only what
/// the new stage guarantees is checked.
void verifyAfter(llvm::StringRef pass, mlir::ModuleOp module, llvm::hash_code& verified) {
  const mlir::ScopedDiagnosticHandler name(module.getContext(), [&](mlir::Diagnostic& error) {
    error << ", after the pass '" << pass << "'";
    return mlir::failure();
  });
  const llvm::hash_code hash = hashOfOps(module);
  (void)mlir::verify(module, /*verifyRecursively=*/std::exchange(verified, hash) != hash);
}

/// A function on the module as a pass of MLIR's. It fails by emitting an error.
class NamedPass : public mlir::PassWrapper<NamedPass, mlir::OperationPass<mlir::ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(NamedPass)

  NamedPass(llvm::StringRef name, llvm::StringRef summary, std::function<void(mlir::ModuleOp)> work)
      : name_(name), summary_(summary), argument_("ingot-" + name_), work_(std::move(work)) {}

  llvm::StringRef getName() const override { return name_; }
  llvm::StringRef getArgument() const override { return argument_; }
  llvm::StringRef getDescription() const override { return summary_; }

  void getDependentDialects(mlir::DialectRegistry& registry) const override {
    registry.insert<IngotDialect, mlir::func::FuncDialect>();
  }

  void runOnOperation() override {
    const mlir::ScopedDiagnosticHandler watch(&getContext(), [&](mlir::Diagnostic& diagnostic) {
      if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error)
        signalPassFailure();
      return mlir::failure(); // Passes it on to the handlers that report it.
    });
    if (StopScope::current().stop_requested())
      mlir::emitError(getOperation().getLoc(), StopScope::kMessage);
    else
      work_(getOperation());
    if (then && !getPassState().irAndPassFailed.getInt())
      then(getOperation());
  }

  /// Runs if the pass has succeeded.
  std::function<void(mlir::ModuleOp)> then;

private:
  std::string name_, summary_, argument_;
  std::function<void(mlir::ModuleOp)> work_;
};

/// The stages with what a caller adds to them.
struct Pipeline {
  std::unique_ptr<NamedPass> passFor(const Stage& stage) const {
    return std::make_unique<NamedPass>(stage.name, stage.summary, [=, *this](auto module) {
      if (stage.run)
        stage.run(module);
      else
        choosePlan(module, [&](mlir::ModuleOp clone) { return trial(clone); });
      recordPass(module, stage.name);
    });
  }

  static std::unique_ptr<NamedPass> passFor(const CustomPass& pass) {
    return std::make_unique<NamedPass>(pass.name, "", [&](mlir::ModuleOp module) {
      try {
        pass.run(module);
      } catch (const std::exception& error) {
        module.emitError() << "the pass '" << pass.name << "' threw: " << error.what();
      }
    });
  }

  /// The stages from `first` on, each followed by its custom passes.
  std::vector<std::unique_ptr<NamedPass>> passesFrom(size_t first) const {
    std::vector<std::unique_ptr<NamedPass>> passes;
    for (size_t done = first; done <= kPipeline.size(); ++done) {
      for (const CustomPass& pass : customPasses)
        if (done == (pass.after == kFrontend ? 0 : positionOf(pass.after) + 1))
          passes.push_back(passFor(pass));
      if (done < kPipeline.size())
        passes.push_back(passFor(kPipeline[done]));
    }
    return passes;
  }

  /// A `Trial`. It skips the verifier, which will see the plan that is chosen.
  int64_t trial(mlir::ModuleOp module) const {
    mlir::PassManager manager(module.getContext());
    manager.enableVerifier(false);
    for (auto& pass : passesFrom(positionOf("choose-plan") + 1))
      manager.addPass(std::move(pass));
    if (mlir::failed(manager.run(module)))
      return 0;
    return kStateBytes.of(module).getInt() + kTransientBytes.of(module).getInt() +
           (overhead ? overhead(module) : 0);
  }

  Overhead overhead;
  ArrayRef<CustomPass> customPasses;
};

} // namespace

mlir::LogicalResult runPipeline(mlir::ModuleOp module, const Observer& observer,
                                const Overhead& overhead, ArrayRef<CustomPass> customPasses,
                                bool planOnly) {
  const size_t done = stagesRun(module);
  for (const CustomPass& pass : customPasses)
    if (pass.after != kFrontend && positionOf(pass.after) == kPipeline.size())
      return mlir::emitError(module.getLoc())
             << "'" << pass.name << "' cannot follow '" << pass.after << "', which is no pass";

  mlir::PassManager manager(module.getContext());
  manager.enableVerifier(false); // It could neither name the pass nor let a dump come first.
  const bool verifiesAll = !customPasses.empty() || !isHuge(module, planOnly);
  llvm::hash_code verified = 0;
  const Pipeline pipeline = {overhead, customPasses};
  for (auto& pass : pipeline.passesFrom(std::min(done, kPipeline.size() - 1))) {
    const llvm::StringRef name = pass->getName();
    const bool verifies =
        verifiesAll || name == kLastArithmeticPass || name == kPipeline.back().name;
    pass->then = [&, name, verifies](mlir::ModuleOp after) {
      if (observer)
        observer(name, after);
      if (verifies)
        verifyAfter(name, after, verified);
    };
    manager.addPass(std::move(pass));
  }
  return manager.run(module);
}

mlir::LogicalResult runPipelineUpTo(llvm::StringRef last, mlir::ModuleOp module,
                                    ArrayRef<CustomPass> customPasses) {
  mlir::PassManager manager(module.getContext());
  manager.enableVerifier(false);
  for (auto& pass : Pipeline{{}, customPasses}.passesFrom(0)) {
    const bool isLast = pass->getName() == last;
    manager.addPass(std::move(pass));
    if (isLast)
      break;
  }
  return manager.run(module);
}

void registerPasses() {
  for (const Stage& stage : kPipeline)
    mlir::registerPass([stage] { return Pipeline().passFor(stage); });
  const mlir::PassPipelineRegistration<> pipeline("ingot-pipeline", "Every pass, in order",
                                                  [](mlir::OpPassManager& manager) {
                                                    for (auto& pass : Pipeline().passesFrom(0))
                                                      manager.addPass(std::move(pass));
                                                  });
}

} // namespace ingot::passes
