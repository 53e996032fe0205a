#include "ir/interpreter/array.h"
#include "ir/sharding.h"

namespace ingot::ir {
namespace {

/// The operand has one equal part for each rank if it `scatters`, and the result if it `gathers`.
template <class Op> mlir::LogicalResult verifyParts(Op op, bool scatters, bool gathers) {
  // All ranks run one entry point, which has no branches, so they issue matching collectives.
  if (!mlir::isa<Function>(op->getParentOp()))
    return op.emitOpError("must stand in an entry point itself, where every rank runs it once");
  if (op.getMeshAxes() == MeshAxes::none)
    return op.emitOpError("needs a mesh axis");
  if (mlir::failed(verifyMeshAxes(op, op.getMeshAxes())))
    return mlir::failure();
  const int64_t ranks = meshOf(op).ranks(op.getMeshAxes());
  const int64_t part = countOf(op.getX()) / (scatters ? ranks : 1);
  if ((scatters && countOf(op.getX()) % ranks != 0) || part * (gathers ? ranks : 1) != countOf(op))
    return op.emitOpError() << "cannot give " << describe(shapeOf(op)) << " from "
                            << describe(shapeOf(op.getX())) << " among " << ranks << " ranks";
  return mlir::success();
}

/// Format 3 has a size and a stride in place of the mesh axes. The migration finds those from the
/// attribute "stride".
mlir::LogicalResult readFields(mlir::DialectBytecodeReader& reader, mlir::OperationState& state,
                               auto& fields) {
  if constexpr (requires { fields.reducer; })
    if (mlir::failed(reader.readAttribute(fields.reducer)))
      return mlir::failure();
  mlir::Attribute next;
  if (mlir::failed(reader.readAttribute(next)))
    return mlir::failure();
  fields.mesh_axes = mlir::dyn_cast<MeshAxesAttr>(next);
  if (!fields.mesh_axes && mlir::succeeded(reader.readAttribute(next)))
    state.addAttribute("stride", next);
  return mlir::success();
}

void writeFields(mlir::DialectBytecodeWriter& writer, const auto& fields) {
  if constexpr (requires { fields.reducer; })
    writer.writeAttribute(fields.reducer);
  writer.writeAttribute(fields.mesh_axes);
}

} // namespace

mlir::LogicalResult AllGatherOp::verify() { return verifyParts(*this, false, true); }
mlir::LogicalResult AllToAllOp::verify() { return verifyParts(*this, true, true); }
mlir::LogicalResult ReduceScatterOp::verify() { return verifyParts(*this, true, false); }
mlir::LogicalResult AllReduceOp::verify() { return verifyParts(*this, false, false); }

mlir::LogicalResult OrderedSumOp::verify() {
  if (countOf(getStart()) != countOf(*this) || isNarrow(elementOf(*this)))
    return emitOpError("needs f32 or i32, and a start as long as its result");
  return verifyParts(*this, true, false);
}

void IngotDialect::addCollectiveOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/ods/collectives.cpp.inc"
      >();
}

} // namespace ingot::ir

#define GET_OP_CLASSES
#include "ir/ods/collectives.cpp.inc"
