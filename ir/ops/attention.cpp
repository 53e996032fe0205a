#include "ir/builder.h"
#include "ir/interpreter/array.h"
#include "ir/kept_bits.h"
#include "ir/sharding.h"

namespace ingot::ir {
namespace {

/// The dimension rule of the operands that follow those an op always has.
template <class Op> std::string optionalTerms(Op op) {
  const Value first = op.getFirstHead();
  return std::string(op.getBias() ? ",bhqk" : "") + (op.getMask() ? ",bhqk" : "") +
         (op.getStream() ? ",.,." : "") +
         (!first               ? ""
          : rankOf(first) == 0 ? ","
                               : ",.");
}

/// Attention takes this much longer than a matmul of as many flops, because of its softmax.
constexpr double kSoftmaxSlowdown = 1.6;

template <class Op> int64_t forwardFlops(Op op) {
  const ArrayRef<int64_t> q = shapeOf(op.getQ());
  const ArrayRef<int64_t> v = shapeOf(op.getV());
  // Twice the keys up to a query's own, on average.
  const int64_t window = op.getWindow() > 0 ? std::min<uint64_t>(op.getWindow(), v[1]) : v[1];
  const int64_t keys = 2 * window - window * window / v[1];
  return product(q.take_front(3)) * keys * (q[3] + v[3]) * (op.getCausal() ? 1 : 2);
}

Value pastOf(Operation* op) {
  auto forward = mlir::dyn_cast<AttentionOp>(op);
  return forward ? forward.getPast() : Value();
}

template <class Op> mlir::LogicalResult verifyAttention(Op op) {
  const ArrayRef<int64_t> q = shapeOf(op.getQ());
  const ArrayRef<int64_t> k = shapeOf(op.getK());
  if (q.size() != 4 || k.size() != 4)
    return op.emitOpError() << "needs [batch, time, heads, size], not " << describe(q) << " and "
                            << describe(k);
  if (q[2] % k[2] != 0)
    return op.emitOpError() << "cannot share " << k[2] << " key heads among " << q[2]
                            << " query heads";
  if (pastOf(op) && !op.getCausal())
    return op.emitOpError() << "must be causal to have a past";
  if (op.getCausal() && q[1] != k[1] && !pastOf(op))
    return op.emitOpError() << "cannot be causal with " << q[1] << " queries and " << k[1]
                            << " keys; give a mask";
  const auto window = static_cast<int64_t>(op.getWindow());
  if (window < 0)
    return op.emitOpError() << "needs a window of at least 0, not " << window;
  if (window > 0 && q[1] != k[1] && !pastOf(op))
    return op.emitOpError() << "cannot have a window with " << q[1] << " queries and " << k[1]
                            << " keys; give a mask";
  if (const float cap = op.getSoftcap(); cap != 0 && !(cap >= 0x1p-60 && cap <= 0x1p60))
    return op.emitOpError() << "needs a softcap of 0, or from 2^-60 to 2^60, not " << cap;
  const auto allHeads = op.getFirstHead() ? static_cast<int64_t>(op.getAllHeads()) : q[2];
  if (op.getFirstHead() && (allHeads < q[2] || !op.getStream()))
    return op.emitOpError() << "needs dropout and an allHeads of at least " << q[2]
                            << " to go with a first head";
  if (const Value first = op.getFirstHead(); first && rankOf(first) > 0) {
    auto module = op->template getParentOfType<mlir::ModuleOp>();
    const int64_t runs = meshOf(module).getTensor();
    if (hasRun(module, Stage::tensor_parallel) || runs == 1 || countOf(first) != runs ||
        k[2] % runs != 0)
      return op.emitOpError() << "needs one first head, or one for each rank that the "
                              << "tensor-parallel pass will split its heads among";
  }
  if (q[0] * q[1] > UINT32_MAX / allHeads || k[1] > INT32_MAX)
    return op.emitOpError() << "cannot number the queries of " << describe(q) << " in 32 bits";
  const float dropout = op.getDropout().convertToFloat();
  if (!(dropout >= 0 && dropout < 1))
    return op.emitOpError() << "needs a dropout in [0, 1), not " << dropout;
  if (op.getKept() && (dropout == 0 || op.getKept().getType() != keptTypeOf(op)))
    return op.emitOpError() << "needs dropout and a " << keptTypeOf(op) << " to keep a mask, not "
                            << op.getKept().getType();
  return dropout > 0 ? verifyRandomKey(op, op.getStream(), op.getSite()) : mlir::success();
}

/// The fields are stored by name, as one dictionary. Format 3 has its five in a row.
template <class Op>
mlir::LogicalResult readFields(mlir::DialectBytecodeReader& reader,
                               typename Op::Properties& fields) {
  mlir::Attribute first;
  if (mlir::failed(reader.readOptionalAttribute(first)))
    return mlir::failure();
  if (mlir::isa_and_nonnull<mlir::DictionaryAttr>(first))
    return Op::setPropertiesFromAttr(fields, first, [&] { return reader.emitError(); });
  fields.allHeads = mlir::dyn_cast_or_null<mlir::IntegerAttr>(first);
  return mlir::failure(
      mlir::failed(reader.readAttribute(fields.causal)) ||
      mlir::failed(reader.readAttribute(fields.dropout)) ||
      mlir::failed(reader.readAttribute(fields.scale)) ||
      mlir::failed(reader.readSparseArray(llvm::MutableArrayRef(fields.operandSegmentSizes))));
}

} // namespace

mlir::LogicalResult AttentionOp::verify() { return verifyAttention(*this); }

DimensionRule AttentionOp::dimensionRule() {
  return DimensionRule::parse("bqhd,bkgd,bkge" + optionalTerms(*this) + (getPast() ? ",b" : "") +
                              "->bqhe,bhq,bhq" + (getKept() ? ",bh.q." : ""));
}

Gradients AttentionOp::derive(Builder& b, Term g) {
  if (getPast()) {
    mlir::emitError(getLoc(), "attention with a past has no derivative; give a mask instead");
    return {};
  }
  const ArrayRef<int64_t> q = shapeOf(getQ());
  // `delta` is summed, and so stored, as [B, H, Q]: a kernel reads one head's queries together.
  const Value byHead = b.reduce(Reducer::sum, b.transpose(g * getOut(), {0, 2, 1, 3}), {3});
  const Value delta = b.transpose(b.reshape(byHead, {q[0], q[2], q[1]}), {0, 2, 1});
  const Value lse = b.transpose(getLse(), {0, 2, 1});
  const Value maximum = b.transpose(getMaximum(), {0, 2, 1});
  const Type scores = typeOf(getLse()).clone({q[0], q[2], q[1], shapeOf(getK())[1]});
  auto grad = b.make<AttentionGradOp>(
      getQ().getType(), getK().getType(), getV().getType(), scores, getQ(), getK(), getV(), g, lse,
      maximum, delta, getBias(), getMask(), getStream(), getSite(), getFirstHead(), Value(),
      Value(), getScale(), getCausal(), getDropout(), getAllHeads(), getWindow(), getSoftcap());
  return {grad.getDQ(), grad.getDK(), grad.getDV(), getBias() ? grad.getDBias() : Value()};
}

mlir::LogicalResult AttentionGradOp::verify() { return verifyAttention(*this); }

DimensionRule AttentionGradOp::dimensionRule() {
  return DimensionRule::parse("bqhd,bkgd,bkge,bqhe,bqh,bqh,bqh" + optionalTerms(*this) +
                              (getOut() ? ",bqhe" : "") + (getKept() ? ",bh.q." : "") +
                              "->bqhd,bkgd,bkge,bhqk");
}

// The gradients of all its results count, so ir/transforms/differentiate.cpp has this derivative.
Gradients AttentionGradOp::derive(Builder& /*b*/, Term /*g*/) {
  return refuseSecondDerivative(*this);
}

void IngotDialect::addAttentionOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/ods/attention.cpp.inc"
      >();
}

} // namespace ingot::ir

#define GET_OP_CLASSES
#include "ir/ods/attention.cpp.inc"
