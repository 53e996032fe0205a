// Ops that move elements without changing them.

include "ir/ods/interfaces.td"

class Ingot_View<string mnemonic> : Ingot_Primitive<mnemonic, "movement",
    [Exact, SameOperandsAndResultElementType, DeclareOpInterfaceMethods<View>]> {
  let results = (outs IngotTensor:$result);
  let batching = "newAxis";
  let cost = "{}";
  let hasVerifier = 1;
  string types = "attr-dict `:` type($x) `->` type($result)";
  let assemblyFormat = "$x " # types;
}

def ReshapeOp : Ingot_View<"reshape"> {
  let summary = "The same elements in row-major order, under another shape";
  let arguments = (ins IngotTensor:$x);
}

def BroadcastOp : Ingot_View<"broadcast"> {
  let summary = "Repeats along axes of size 1; the rank stays";
  let arguments = (ins IngotTensor:$x);
}

def TransposeOp : Ingot_View<"transpose"> {
  let summary = "Axis i of the result is axis order[i] of the operand";
  let arguments = (ins IngotTensor:$x, DenseI64ArrayAttr:$order);
  let shiftAxes = [{
    Dims order = afterNewAxis(getOrder());
    order.insert(order.begin(), 0);
    setOrder(order);
  }];
  let assemblyFormat = "$x $order " # types;
}

def SliceOp : Ingot_View<"slice"> {
  let summary = "Consecutive positions of one axis";
  let arguments = (ins IngotTensor:$x, I64Attr:$axis, I64Attr:$start);
  let shiftAxes = "setAxis(getAxis() + 1);";
  let assemblyFormat = "$x `axis` $axis `from` $start " # types;
}

def ConcatOp : Ingot_Primitive<"concat", "movement", [Exact, SameOperandsAndResultElementType]> {
  let summary = "Joins pieces along one axis";
  let description = [{
    Padding is a concat with constants. No kernel runs for a concat: the kernels that make the
    pieces write them straight into their places.
  }];
  let arguments = (ins Variadic<IngotTensor>:$pieces, I64Attr:$axis);
  let results = (outs IngotTensor:$result);
  let batching = "newAxis";
  let shiftAxes = "setAxis(getAxis() + 1);";
  let assemblyFormat = "$pieces `axis` $axis attr-dict `:` type($pieces) `->` type($result)";
  let hasVerifier = 1;
}
