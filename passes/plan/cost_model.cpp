#include "passes/plan/cost_model.h"

namespace ingot::passes {

using namespace ingot::ir;

namespace {

/// A few cores, which compute 16-bit products in f32.
constexpr Rates kCpu = {.flops = 150e9,
                        .halfFlops = 150e9,
                        .operations = 30e9,
                        .memoryBytes = 15e9,
                        .networkBytes = 3e9,
                        .hostBytes = 15e9,
                        .launches = 500e3};

/// About two thirds of an H100's data sheet.
constexpr Rates kCuda = {.flops = 45e12,
                         .halfFlops = 650e12,
                         .operations = 22e12,
                         .memoryBytes = 2.3e12,
                         .networkBytes = 300e9,
                         .hostBytes = 42e9,
                         .launches = 500e3};

/// Attention takes this much longer than a matmul of as many flops, because of its softmax.
constexpr double kAttentionSlowdown = 1.6;
/// Its backward pass has five products to the forward pass's two.
constexpr double kAttentionGradShare = 2.5;

template <class Op> double attentionFlops(Op op) {
  const ArrayRef<int64_t> q = shapeOf(op.getQ());
  const ArrayRef<int64_t> v = shapeOf(op.getV());
  return kAttentionSlowdown * static_cast<double>(product(q.take_front(3))) *
         static_cast<double>(v[1] * (q[3] + v[3])) * (op.getCausal() ? 1 : 2);
}

} // namespace

const Rates& Rates::of(mlir::ModuleOp module) {
  return Options::of(module).device == Device::cuda ? kCuda : kCpu;
}

void Work::add(Operation* op) {
  if (op->getNumResults() == 0)
    return;
  const Value first = op->getNumOperands() > 0 ? op->getOperand(0) : op->getResult(0);
  const auto elements = static_cast<double>(countOf(op->getResult(0)));
  double& products = isHalf(elementOf(first)) ? halfFlops : flops;
  if (mlir::isa<MatmulOp>(op)) {
    products += 2 * elements * static_cast<double>(shapeOf(first).back());
  } else if (auto attention = mlir::dyn_cast<AttentionOp>(op)) {
    products += attentionFlops(attention);
  } else if (auto gradient = mlir::dyn_cast<AttentionGradOp>(op)) {
    products += kAttentionGradShare * attentionFlops(gradient);
  } else if (mlir::isa<Collective>(op)) {
    // An all-reduce is a reduce-scatter and an all-gather.
    const int64_t bytes = std::max(bytesOf(first), bytesOf(op->getResult(0)));
    networkBytes += static_cast<double>(bytes) * (mlir::isa<AllReduceOp>(op) ? 2 : 1);
  } else if (mlir::isa<ReduceOp>(op)) {
    operations += static_cast<double>(countOf(first));
  } else {
    operations += elements * operationsOf(op);
  }
}

double Work::seconds(const Rates& rates) const {
  return (flops / rates.flops) + (halfFlops / rates.halfFlops) + (operations / rates.operations) +
         (memoryBytes / rates.memoryBytes) + (networkBytes / rates.networkBytes) +
         (1 / rates.launches);
}

int operationsOf(Operation* op) {
  if (mlir::isa<RandomOp>(op))
    return 48;
  if (mlir::isa<ExpOp, LogOp, TanhOp, ErfOp, SinOp, CosOp>(op))
    return 16;
  if (mlir::isa<DivOp, SqrtOp>(op))
    return 8;
  return mlir::isa<View, ConstantOp>(op) ? 0 : 1;
}

} // namespace ingot::passes
