// The ops of a pipeline. A model is cut into chunks, and chunk c runs on the stage c modulo the
// number of stages. ir/stages.h has the conventions.

include "ir/ods/interfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def HandOverOp : Ingot_Op<"hand_over", [Pure, SameOperandsAndResultType]> {
  let summary = "The same value in another chunk of the model";
  let description = "The pass `split-stages` makes a `send` and a `receive` of it.";
  let arguments = (ins IngotTensor:$x, I64Attr:$from, I64Attr:$to);
  let results = (outs IngotTensor:$result);
  let assemblyFormat = "$x `from` $from `to` $to attr-dict `:` type($result)";
}

def SendOp : Ingot_Op<"send"> {
  let summary = "Gives a value to the `receive` of the same number, once this op's turn has ended";
  let arguments = (ins IngotTensor:$x, I64Attr:$number);
  let assemblyFormat = "$x `number` $number attr-dict `:` type($x)";
}

def ReceiveOp : Ingot_Op<"receive", [Pure]> {
  let summary = "What another chunk of the same entry point has sent under this number";
  let arguments = (ins I64Attr:$number);
  let results = (outs IngotTensor:$result);
  let assemblyFormat = "`number` $number attr-dict `:` type($result)";
}
