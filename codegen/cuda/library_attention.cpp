#include "codegen/cuda/library_attention.h"

#include "codegen/cuda/source/printer.h"
#include "codegen/kernel/attention_problem.h"
#include "ir/analysis/library_attention.h"

namespace ingot::codegen::cuda {
namespace {

using mlir::Value;
using BufferPointer = std::unique_ptr<format::Buffer>;
using HeadsPointer = std::unique_ptr<format::HeadsT>;

/// Finds an attention's tensors among a job's arguments.
class Binder {
public:
  explicit Binder(const Job& job) : job_(job) {}

  HeadsPointer operand(Value tensor) {
    const Leaf* load = plainLoad(job_.kernel, job_.kernel.input(tensor));
    if (!load) {
      isSound_ = false;
      return std::make_unique<format::HeadsT>();
    }
    return headsAt(argument(load->argument), load->at);
  }

  /// A gradient's `lse`, which the library reads as the forward pass has stored it.
  BufferPointer statistic(Value tensor) {
    const Leaf* load = plainLoad(job_.kernel, job_.kernel.input(tensor));
    const llvm::ArrayRef<int64_t> shape = ir::shapeOf(tensor);
    isSound_ &= load && load->at == ir::Layout(shape, {shape[1] * shape[2], 1, shape[1]});
    return load ? argument(load->argument) : nullptr;
  }

  /// The library writes all its results, so one that nothing needs goes to the workspace.
  HeadsPointer result(Value tensor) {
    const Store* store = job_.kernel.storeOf(tensor);
    return headsAt(place(tensor), store ? store->at : ir::Layout::dense(ir::shapeOf(tensor)));
  }

  BufferPointer place(Value result) {
    const Store* store = job_.kernel.storeOf(result);
    return store ? argument(store->argument) : reserve(ir::bytesOf(result));
  }

  BufferPointer reserve(uint64_t bytes) {
    bytes = llvm::alignTo(bytes, format::kCudaAlignment);
    return std::make_unique<format::Buffer>(format::kAttentionSpace,
                                            std::exchange(reserved_, reserved_ + bytes), bytes);
  }

  bool isSound() const { return isSound_; }

private:
  BufferPointer argument(unsigned index) const {
    return std::make_unique<format::Buffer>(job_.call->arguments[index]);
  }

  HeadsPointer headsAt(BufferPointer buffer, const ir::Layout& at) {
    isSound_ &= at.sizes.size() == 3 || ir::libraryCanAddress(at);
    // An axis of size 1 gets the stride that it would have in a dense tensor.
    const auto stride = [&](size_t axis) {
      return at.sizes[axis] > 1 ? at.strides[axis]
                                : ir::product(llvm::ArrayRef(at.sizes).drop_front(axis + 1));
    };
    auto heads = std::make_unique<format::HeadsT>();
    heads->buffer = std::move(buffer);
    heads->batch_stride = stride(0);
    heads->time_stride = stride(1);
    heads->head_stride = stride(2);
    return heads;
  }

  const Job& job_;
  uint64_t reserved_ = 0;
  bool isSound_ = true;
};

format::AttentionT describe(const AttentionProblem& problem, Binder& bind) {
  format::AttentionT attention;
  attention.element = elementFor(ir::elementOf(problem.q));
  attention.batch = problem.batch;
  attention.queries = problem.queries;
  attention.keys = problem.keys;
  attention.heads = problem.heads;
  attention.groups = problem.groups;
  attention.size = problem.size;
  attention.value_size = problem.valueSize;
  attention.scale = static_cast<float>(problem.scale);
  attention.causal = problem.causal;
  attention.q = bind.operand(problem.q);
  attention.k = bind.operand(problem.k);
  attention.v = bind.operand(problem.v);
  return attention;
}

format::AttentionT describe(ir::AttentionOp op, Binder& bind) {
  format::AttentionT attention = describe(AttentionProblem(op), bind);
  attention.out = bind.result(op.getOut());
  attention.lse = bind.place(op.getLse());
  attention.maximum = bind.place(op.getMaximum());
  return attention;
}

format::AttentionT describe(ir::AttentionGradOp op, Binder& bind) {
  format::AttentionT attention = describe(AttentionProblem(op), bind);
  attention.out = bind.operand(op.getOut());
  attention.lse = bind.statistic(op.getLse());
  attention.maximum = bind.statistic(op.getMaximum());
  attention.backward = std::make_unique<format::AttentionBackwardT>();
  format::AttentionBackwardT& backward = *attention.backward;
  backward.d_out = bind.operand(op.getDOut());
  backward.delta = bind.operand(op.getDelta());
  backward.d_q = bind.result(op.getDQ());
  backward.d_k = bind.result(op.getDK());
  backward.d_v = bind.result(op.getDV());
  backward.sums = bind.reserve(ir::bytesOf(op.getDelta()));
  return attention;
}

} // namespace

std::optional<format::AttentionT> libraryAttentionFor(const Job& job) {
  mlir::Operation* op = job.kernel.anchor;
  if (!ir::goesToLibrary(op))
    return std::nullopt;
  Binder bind(job);
  auto forward = mlir::dyn_cast<ir::AttentionOp>(op);
  format::AttentionT attention =
      forward ? describe(forward, bind) : describe(mlir::cast<ir::AttentionGradOp>(op), bind);
  attention.workspace = bind.reserve(ir::libraryWorkspaceBytes(op));
  if (bind.isSound())
    return attention;
  // Our kernels would serve, but then the bits would depend on the plan.
  mlir::emitError(op->getLoc())
      << "cuDNN cannot address this attention's tensors as they lie; use `--cudnn off`";
  return std::nullopt;
}

} // namespace ingot::codegen::cuda
