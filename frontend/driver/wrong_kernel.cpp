#include "frontend/driver/wrong_kernel.h"

#include "codegen/backend/addresses.h"
#include "frontend/driver/device_values.h"
#include "passes/debug/sample_run.h"
#include "passes/debug/wrong_pass.h"
#include "runtime/base/elements.h"
#include "runtime/executor/single_launches.h"

#include <ingot/error.h>

#include <cstring>
#include <random>

namespace ingot::detail {
namespace {

using mlir::Value;
using passes::distance;
using passes::magnitude;

/// A kernel sums in f32 where the interpreter sums in double, and has its own exp and tanh.
constexpr double kTolerance = 0x1p-14;
/// Such a difference can tip a rounding to fewer bits.
constexpr double kHalfTolerance = 0x1p-6;
/// Below this, the terms of a kernel's sums may be subnormal, and so zero.
constexpr double kLeastMagnitude = 0x1p-100;

bool roundsToFewerBits(mlir::Operation& op) {
  const auto isNarrow = [](Value value) { return ir::isNarrow(ir::elementOf(value)); };
  // Its probabilities round as q does, even where q is a weight, whose gradient is f32.
  if (auto gradient = mlir::dyn_cast<ir::AttentionGradOp>(op))
    return isNarrow(gradient.getQ());
  return !mlir::isa<ir::View>(op) && llvm::any_of(op.getResults(), isNarrow);
}

double toleranceOf(ir::FusionOp fusion) {
  return llvm::any_of(*fusion.getBody(), roundsToFewerBits) ? kHalfTolerance : kTolerance;
}

/// Whether it is a dropout mask, which has no bits for the tiles that attention skips.
bool isStoredInPart(mlir::OpResult result) {
  const Value inner =
      mlir::cast<ir::FusionOp>(result.getOwner()).yielded()[result.getResultNumber()];
  auto attention = inner.getDefiningOp<ir::AttentionOp>();
  return attention && inner == attention.getKept();
}

/// How far a result moves when the kernel's operands and inner sums move by `amount`. A sum that
/// cancels moves far, and its rounding errors are as large. The same holds for the term that
/// corrects a mean's rounding.
double sensitivityOf(mlir::OpResult result, const ir::Frame& frame, double amount) {
  constexpr int kTrials = 3;
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): a verdict must repeat.
  auto fusion = mlir::cast<ir::FusionOp>(result.getOwner());
  mlir::Block& body = *fusion.getBody();
  double most = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    ir::Frame moved;
    const auto move = [&](Value value, ir::Array array) {
      if (ir::isFloat(value))
        for (double& x : array.elements)
          x *= random() % 2 == 0 ? 1 + amount : 1 - amount;
      moved.set(value, std::move(array));
    };
    for (auto [argument, operand] : llvm::zip(body.getArguments(), fusion->getOperands()))
      move(argument, frame[operand]);
    for (mlir::Operation& op : body.without_terminator()) {
      ir::evaluate(op, moved);
      if (mlir::isa<ir::ReduceOp>(op))
        move(op.getResult(0), moved[op.getResult(0)]);
    }
    const Value own = body.getTerminator()->getOperand(result.getResultNumber());
    most = std::max(most, distance(moved[own].elements, frame[result].elements));
  }
  return most;
}

class KernelChecker {
public:
  explicit KernelChecker(const Program& program)
      : program_(isolateKernels(program)), executor_(program_, 0, 1), launches_(executor_) {}

  void observe(mlir::Operation& op, const ir::Frame& frame) {
    if (auto read = mlir::dyn_cast<ir::ReadOp>(op); read && read.getState() == ir::kMicroBatch)
      microBatch_ = static_cast<int32_t>(frame[read].elements.front());
    if (auto fusion = mlir::dyn_cast<ir::FusionOp>(op); fusion && !hasFailed_)
      check(fusion, frame);
  }

private:
  void check(ir::FusionOp fusion, const ir::Frame& frame) {
    const std::string entry = fusion->getParentOfType<ir::Function>().getSymName().str();
    const int64_t launch = ir::kLaunch.of(fusion).getInt();
    for (const mlir::OpResult result : fusion->getResults())
      if (isStoredInPart(result))
        write(result, frame[result].elements);
    for (const Value operand : fusion->getOperands())
      write(operand, frame[operand].elements);
    // Each step of a loop is run in the places of position 0. A kernel that reads a tensor both by
    // rows and whole is therefore checked at that position alone.
    const auto isRow = [](Value x) { return x.getDefiningOp<ir::UnstackOp>(); };
    const auto isOverwritten = [&](Value x) { return distance(read(x), frame[x].elements) > 0; };
    if (llvm::any_of(fusion->getOperands(), isRow) &&
        llvm::any_of(fusion->getOperands(), isOverwritten))
      return;
    launches_.run(entry, launch, {.firstMicroBatch = microBatch_});

    const double tolerance = toleranceOf(fusion);
    for (const mlir::OpResult result : fusion->getResults()) {
      // Such a result is scratch memory, which a library may leave untouched.
      if (result.use_empty())
        continue;
      const std::vector<double>& expected = frame[result].elements;
      const double error = distance(read(result), expected);
      const double allowed = tolerance * std::max(magnitude(expected), kLeastMagnitude);
      if (error <= allowed ||
          (std::isfinite(error) && error <= allowed + sensitivityOf(result, frame, tolerance)))
        continue;
      const std::string kernel = launches_.kernelThatUses(entry, launch, codegen::bufferOf(result));
      mlir::emitError(fusion.getLoc()) << fmt::format(
          "the {} kernel{} in launch {} of {} changes the results: its result {} is off by {:.3g} "
          "of its norm, where {:.3g} is allowed",
          ir::stringifyFusionKind(fusion.getKind()).str(), kernel.empty() ? "" : " " + kernel,
          launch, entry, result.getResultNumber(), error / magnitude(expected), tolerance);
      hasFailed_ = true;
      return;
    }
  }

  void write(Value value, const std::vector<double>& elements) const {
    const DType dtype = ir::dtypeOf(value);
    std::vector<std::byte> bytes(elements.size() * elementSize(dtype));
    for (auto [i, element] : llvm::enumerate(elements))
      storeElement(dtype, element, &bytes[i * elementSize(dtype)]);
    upload(executor_.device(), value, bytes);
  }

  std::vector<double> read(Value value) const {
    const DType dtype = ir::dtypeOf(value);
    const std::vector<std::byte> bytes = download(executor_.device(), value);
    std::vector<double> elements;
    for (size_t at = 0; at < bytes.size(); at += elementSize(dtype)) {
      // A float does not hold every integer.
      int32_t integer = 0;
      if (dtype == i32)
        std::memcpy(&integer, &bytes[at], sizeof integer);
      elements.push_back(dtype == i32 ? integer : double{loadElement(dtype, &bytes[at])});
    }
    return elements;
  }

  Program program_;
  Executor executor_;
  SingleLaunches launches_;
  int32_t microBatch_ = 0;
  bool hasFailed_ = false;
};

} // namespace

void findWrongKernel(mlir::ModuleOp module, const Program& program) {
  std::optional<KernelChecker> checker;
  try {
    checker.emplace(program);
  } catch (const InputError& error) {
    throw InputError(fmt::format(
        "the passes are sound, but the kernels must run here to be verified: {}", error.what()));
  }
  passes::runSample(module, {.observer = [&](mlir::Operation& op, const ir::Frame& frame) {
                      checker->observe(op, frame);
                    }});
}

} // namespace ingot::detail
