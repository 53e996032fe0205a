#pragma once

#include "ir/ops.h"

namespace ingot::codegen {

/// The fields that `attention` and `attention_grad` have in common.
struct AttentionProblem {
  template <class Op>
  explicit AttentionProblem(Op op)
      : q(op.getQ()), k(op.getK()), v(op.getV()), bias(op.getBias()), mask(op.getMask()),
        firstHead(op.getFirstHead()), kept(op.getKept()), scale(op.getScale().convertToDouble()),
        dropout(op.getDropout().convertToDouble()), causal(op.getCausal()),
        batch(ir::shapeOf(q)[0]), queries(ir::shapeOf(q)[1]), heads(ir::shapeOf(q)[2]),
        keys(ir::shapeOf(k)[1]), groups(ir::shapeOf(k)[2]), size(ir::shapeOf(q)[3]),
        valueSize(ir::shapeOf(v)[3]),
        allHeads(firstHead ? static_cast<int64_t>(op.getAllHeads()) : heads),
        window(std::min<int64_t>(op.getWindow(), queries + keys)), softcap(op.getSoftcap()) {
    if constexpr (std::is_same_v<Op, ir::AttentionOp>)
      past = op.getPast();
  }

  mlir::Value q, k, v, bias, mask, firstHead, past;
  /// A result of `attention`, and an operand of its gradient.
  mlir::Value kept;
  double scale, dropout;
  bool causal;
  int64_t batch, queries, heads, keys, groups, size, valueSize;
  /// The heads of all ranks, by which dropout counts.
  int64_t allHeads;
  /// 0 for none.
  int64_t window;
  double softcap;
};

} // namespace ingot::codegen
