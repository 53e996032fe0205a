// Ops that exchange a tensor within each group of ranks along some axes of the mesh. They see only
// a row of elements, so operand and result may have any shapes of the right lengths. Parts are
// equal and in the order of the members' positions. They come after autodiff and precision, and so
// carry the rules of neither.

include "ir/ods/interfaces.td"
include "ir/ods/sharding.td"

class Ingot_Collective<string mnemonic, Type type, dag own = (ins), string prefix = "">
    : Ingot_Op<mnemonic, [Pure, SameOperandsAndResultElementType,
                          DeclareOpInterfaceMethods<Collective>]> {
  let arguments = !con(own, (ins type:$x, MeshAxesAttr:$mesh_axes));
  let results = (outs type:$result);
  let assemblyFormat = prefix # "$x `over` `` $mesh_axes attr-dict `:` type($x) `->` type($result)";
  let hasVerifier = 1;
  let useCustomPropertiesEncoding = 1;
  let extraClassDefinition = [{
    mlir::LogicalResult $cppClass::readProperties(mlir::DialectBytecodeReader& reader,
                                                  mlir::OperationState& state) {
      return readFields(reader, state, state.getOrAddProperties<Properties>());
    }
    void $cppClass::writeProperties(mlir::DialectBytecodeWriter& writer) {
      writeFields(writer, getProperties());
    }
  }];
}

def AllGatherOp : Ingot_Collective<"all_gather", IngotTensor> {
  let summary = "Part i of the result is member i's operand";
}

def AllToAllOp : Ingot_Collective<"all_to_all", IngotTensor> {
  let summary = "Part i of member j's result is part j of member i's operand";
}

def ReduceScatterOp : Ingot_Collective<"reduce_scatter", RealTensor> {
  let summary = "Member j's result is the sum, in any order, of part j of all members' operands";
}

def AllReduceOp : Ingot_Collective<"all_reduce", NumberTensor, (ins Reducer:$reducer), "$reducer"> {
  let summary = "Combines all members' operands, in any order but the same for all";
}

def OrderedSumOp : Ingot_Op<"ordered_sum", [Pure, SameOperandsAndResultElementType,
                                            DeclareOpInterfaceMethods<Collective>]> {
  let summary = "Member j's result is its `start` plus part j of each member's operand, in order";
  let description = [{
    It adds from left to right, and rounds each sum. The route that the parts take among the ranks
    changes no bit.
  }];
  let arguments = (ins NumberTensor:$x, NumberTensor:$start, MeshAxesAttr:$mesh_axes);
  let results = (outs NumberTensor:$result);
  let assemblyFormat = [{
    $x `onto` $start `over` `` $mesh_axes attr-dict `:` type($x) `,` type($start) `->` type($result)
  }];
  let hasVerifier = 1;
}
