#include "frontend/debug/stepper.h"

#include "frontend/driver/device_values.h"
#include "ir/analysis/indexing.h"
#include "ir/sharding.h"
#include "ir/transforms/segments.h"
#include "runtime/base/elements.h"
#include "runtime/executor/single_launches.h"
#include "training/debug/rehearsal.h"

#include <cmath>

namespace ingot::detail {
namespace {

using mlir::Value;

/// The floating-point values that are there before the first launch, and then those of each launch.
std::vector<llvm::SmallVector<Value>> valuesByLaunch(ir::Function entry) {
  std::vector<llvm::SmallVector<Value>> values(1);
  llvm::DenseMap<Value, size_t> positions;
  llvm::copy_if(entry.getArguments(), std::back_inserter(values.front()), ir::isFloat);
  for (mlir::Operation& op : entry.front()) {
    size_t position = 0;
    if (auto launch = ir::kLaunch.of(&op))
      position = launch.getInt() + 1;
    // A concat is complete with its last piece.
    for (const Value operand : op.getOperands())
      position = std::max(position, positions.lookup(operand));
    values.resize(std::max(values.size(), position + 1));
    for (const Value result : op.getResults()) {
      positions[result] = position;
      if (ir::isFloat(result))
        values[position].push_back(result);
    }
  }
  return values;
}

std::vector<float> floatsOf(Device& device, Value value) {
  const std::vector<std::byte> bytes = download(device, value);
  std::vector<float> elements(ir::countOf(value));
  const std::span<std::byte> target = std::as_writable_bytes(std::span(elements));
  if (ir::dtypeOf(value) == f32)
    std::ranges::copy(bytes, target.begin());
  else
    convertElements(ir::dtypeOf(value), bytes, f32, target);
  return elements;
}

/// A pipeline changes no bit, so each of its ranks can run the whole of their common micro-batch.
/// ZeRO and recompute make room for that.
void foldStagesIntoData(mlir::ModuleOp module) {
  const ir::MeshAttr mesh = ir::meshOf(module);
  if (mesh.getPipeline() == 1)
    return;
  ir::kMesh.set(module, /*pipeline=*/1, mesh.getPipeline() * mesh.getData(), mesh.getExpert(),
                mesh.getContextRanks(), mesh.getTensor());
  module->removeAttr(ir::kPipelining);
  ir::kParallelism.set(module, ir::parallelismOf(module).withZero(ir::kLastZeroStage));
  ir::kMemory.set(module, ir::RecomputeLevel::full, 0, 0);
}

} // namespace

StepSource::StepSource(const Replay& replay) : parsed_(replay.program) {
  // The budget was for fused kernels in 16 bits.
  if (ir::kMemory.of(module()).getBudget() > 0)
    ir::kMemory.set(module(), ir::RecomputeLevel::full, 0, 0);
  foldStagesIntoData(module());
  // A weight that overflows must be seen to do so, and the bits are the same.
  if (const auto options = ir::kOptions.of(module());
      mlir::isa<mlir::NoneType>(options.getFrozen()))
    ir::kOptions.set(module(), options.withFrozen(mlir::Builder(module()).getF32Type()));
  if (!isFromFrontend())
    return;
  // A replay has the values of a weight in NF4, which give the same bits.
  module()->removeAttr(ir::kNf4);
  // The weights will be given, and no update is wanted unless it can be at fault.
  const ir::Symbols symbols(module());
  llvm::SmallVector<ir::Function> writers = {symbols.entry(ir::Phase::initialize)};
  for (const ir::StepAttr step : ir::kSteps.of(module()))
    if (!step.getTriesUpdate())
      writers.push_back(symbols.entry(step.getName(), ir::Phase::apply));
  for (ir::Function entry : writers)
    if (entry)
      for (ir::WriteOp write : llvm::make_early_inc_range(entry.getOps<ir::WriteOp>()))
        write.erase();
  for (const ir::Phase phase : {ir::Phase::evaluate, ir::Phase::function})
    for (ir::Function entry : ir::entriesOf(module(), phase))
      entry.erase();
}

Stepper::Stepper(const Replay& replay, mlir::OwningOpRef<mlir::ModuleOp> module, float lossScale)
    : replay_(replay), module_(std::move(module)) {
  ir::kOptions.set(*module_, ir::kOptions.of(*module_).withFusion(false));
  // Each step of a loop then has values of its own to look at.
  const passes::CustomPass unroll = {"unroll-scans", "align-steps", [](mlir::ModuleOp whole) {
                                       for (ir::Function entry : whole.getOps<ir::Function>())
                                         ir::unrollScans(entry.front());
                                     }};
  const Program program = compileModule(*module_, {.customPasses = {&unroll, 1}});
  rehearsal_ = std::make_unique<Rehearsal>(replay, splitIntoLaunches(program));
  rehearsal_->setLossScale(lossScale);
}

Stepper::~Stepper() = default;

ir::Function Stepper::entry(ir::Phase phase) const {
  return module().lookupSymbol<ir::Function>(ir::entryName(phase, replay_.step));
}

const World& Stepper::world() const { return rehearsal_->executor().world(); }

void Stepper::run(ir::Phase phase, int round, Visitor visit) {
  ir::Function function = entry(phase);
  if (!function)
    return;
  Executor& executor = rehearsal_->executor();
  const format::Step& step = rehearsal_->step();
  const std::array indices = {step.count(), step.accumulate(), step.apply()};
  const Settings settings = rehearsal_->settings(round);
  executor.run(indices.at(static_cast<size_t>(phase)), replay_.microBatches[round].batch(),
               settings);

  const SingleLaunches launches(executor);
  for (auto [position, values] : llvm::enumerate(valuesByLaunch(function))) {
    if (position > 0)
      launches.run(function.getSymName(), static_cast<int64_t>(position) - 1, settings);
    if (!visit)
      continue;
    for (const Value value : values)
      visit(value, floatsOf(executor.device(), value));
  }
}

mlir::Operation* computationOf(Value value) {
  if (auto fusion = value.getDefiningOp<ir::FusionOp>()) {
    value = ir::stripViews(fusion.yielded()[mlir::cast<mlir::OpResult>(value).getResultNumber()]);
    while (auto copy = value.getDefiningOp<ir::CopyOp>())
      value = ir::stripViews(copy.getX());
    return value.getDefiningOp();
  }
  return mlir::isa_and_nonnull<ir::AllReduceOp, ir::ReduceScatterOp, ir::OrderedSumOp>(
             value.getDefiningOp())
             ? value.getDefiningOp()
             : nullptr;
}

llvm::SmallVector<Value> inputsOf(Value value) {
  llvm::SmallVector<Value> inputs;
  if (mlir::Operation* op = value.getDefiningOp())
    llvm::copy_if(op->getOperands(), std::back_inserter(inputs), ir::isFloat);
  return inputs;
}

Contents contentsOf(Value value, const std::vector<float>& elements) {
  Contents contents = {.dtype = ir::dtypeOf(value), .elements = std::ssize(elements)};
  float least = INFINITY;
  float greatest = -INFINITY;
  for (const float x : elements) {
    if (std::isfinite(x)) {
      least = std::min(least, x);
      greatest = std::max(greatest, x);
      contents.zeros += x == 0 ? 1 : 0;
    } else if (std::isnan(x)) {
      ++contents.nans;
    } else {
      ++(x > 0 ? contents.positiveInfinities : contents.negativeInfinities);
    }
  }
  if (least <= greatest) {
    contents.least = least;
    contents.greatest = greatest;
  }
  return contents;
}

} // namespace ingot::detail
