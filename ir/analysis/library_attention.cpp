#include "ir/analysis/library_attention.h"

#include "ir/module.h"

namespace ingot::ir {
namespace {

/// The library moves heads in chunks of 16 bytes.
constexpr int64_t kChunk = 8;
constexpr int64_t kHalfBytes = 2;
/// Its tiles of scores. With fewer queries or keys than `kQueryTile` they are mostly padding.
constexpr int64_t kQueryTile = 64;
constexpr int64_t kKeyTile = 128;
constexpr uint64_t kMostScoreBytes = uint64_t{4} << 30;
/// For its counters and its padding, which cuDNN 9.19 and 9.29 keep below 1 KiB.
constexpr int64_t kMargin = int64_t{64} << 10;

/// The deterministic backward pass stores the scores' gradients, so that one kernel can sum dQ.
uint64_t scoreBytes(ArrayRef<int64_t> q, ArrayRef<int64_t> k) {
  return llvm::SaturatingMultiply<uint64_t>(
      kHalfBytes * q[0] * q[2] * llvm::alignTo(q[1], kQueryTile), llvm::alignTo(k[1], kKeyTile));
}

template <class Op> bool suits(Op op, mlir::ValueRange headResults) {
  const mlir::IntegerAttr widest = kLibraryHeads.of(op->template getParentOfType<mlir::ModuleOp>());
  // The library draws other dropout masks, and takes no expression for a bias or a mask.
  if (!widest || op.getBias() || op.getMask() || op.getStream())
    return false;
  // Our graphs for it have neither of these.
  if (op.getWindow() > 0 || op.getSoftcap() > 0)
    return false;
  const Type element = elementOf(op.getQ());
  const auto fits = [&](Value heads) {
    const ArrayRef<int64_t> shape = shapeOf(heads);
    return elementOf(heads) == element && shape[1] >= kQueryTile && shape[3] % kChunk == 0 &&
           shape[3] <= widest.getInt();
  };
  const float scale = op.getScale().convertToFloat();
  return isHalf(element) && scale > 0 && llvm::all_of(headOperandsOf(op), fits) &&
         llvm::all_of(headResults, fits) &&
         scoreBytes(shapeOf(op.getQ()), shapeOf(op.getK())) <= kMostScoreBytes;
}

} // namespace

bool suitsLibrary(Operation* op) {
  if (auto forward = mlir::dyn_cast_or_null<AttentionOp>(op))
    return !forward.getPast() && suits(forward, op->getResults().take_front(1));
  auto gradient = mlir::dyn_cast_or_null<AttentionGradOp>(op);
  return gradient && suits(gradient, op->getResults().take_front(3));
}

bool goesToLibrary(Operation* op) {
  auto gradient = mlir::dyn_cast_or_null<AttentionGradOp>(op);
  return suitsLibrary(op) && (!gradient || gradient.getOut());
}

SmallVector<Value> headOperandsOf(Operation* op) {
  SmallVector<Value> heads(op->getOperands().take_front(3));
  if (auto gradient = mlir::dyn_cast<AttentionGradOp>(op)) {
    heads.push_back(gradient.getDOut());
    if (gradient.getOut())
      heads.push_back(gradient.getOut());
  }
  return heads;
}

bool libraryCanAddress(const Layout& heads) {
  return heads.strides[3] == 1 && heads.offset % kChunk == 0 &&
         llvm::all_of(llvm::seq(3), [&](int axis) {
           const int64_t stride = heads.strides[axis];
           return heads.sizes[axis] == 1 || (stride >= heads.sizes[3] && stride % kChunk == 0);
         });
}

int64_t libraryWorkspaceBytes(Operation* op) {
  auto gradient = mlir::dyn_cast<AttentionGradOp>(op);
  if (!gradient)
    return kMargin;
  const ArrayRef<int64_t> q = shapeOf(gradient.getQ());
  const ArrayRef<int64_t> v = shapeOf(gradient.getV());
  // It stores dK and dV for each query head before it sums a group's.
  const int64_t ungrouped = q[2] == v[2] ? 0 : kHalfBytes * q[0] * q[2] * v[1] * (q[3] + v[3]);
  return kMargin + static_cast<int64_t>(scoreBytes(q, v)) + ungrouped;
}

} // namespace ingot::ir
