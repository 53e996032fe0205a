include "ir/ods/interfaces.td"

def TransferOp : Ingot_Op<"transfer", [Pure, SameOperandsAndResultElementType]> {
  let summary = "The same elements in the other memory space";
  let description = [{
    It goes to the host if it has the attribute `ingot.host`, and otherwise comes from there. Like a
    collective, it sees only a row of elements and carries no rules of autodiff or precision.
  }];
  let arguments = (ins IngotTensor:$x);
  let results = (outs IngotTensor:$result);
  let assemblyFormat = "$x attr-dict `:` type($x) `->` type($result)";
  let hasVerifier = 1;
}
