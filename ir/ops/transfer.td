include "ir/interfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def TransferOp : Ingot_Op<"transfer", [Pure, SameOperandsAndResultType]> {
  let summary = "The same value in the other memory space";
  let description = [{
    It goes to the host if it has the mark `ingot.host`, and otherwise comes from there. It comes
    after autodiff and precision, and so carries neither's rules.
  }];
  let arguments = (ins IngotTensor:$x);
  let results = (outs IngotTensor:$result);
  let assemblyFormat = "$x attr-dict `:` type($result)";
  let hasVerifier = 1;
}
