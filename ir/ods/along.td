// Ops that work on each line along one axis. That axis is the last or the one before it, and the
// others pair up lines. ir/along.h declares them.

include "ir/ods/enums.td"
include "ir/ods/interfaces.td"

class Ingot_AlongOp<string mnemonic, list<Trait> traits>
    : Ingot_Primitive<mnemonic, "arithmetic", traits> {
  let batching = "newAxis";
  let shiftAxes = "setAxis(getAxis() + 1);";
  let anchorKind = "FusionKind::" # mnemonic;
  string tail = "operands `axis` $axis attr-dict `:` functional-type(operands, results)";
  let assemblyFormat = tail;
  let hasVerifier = 1;
}

def GatherAlongOp : Ingot_AlongOp<"gather_along",
    [Exact, AllElementTypesMatch<["table", "result"]>]> {
  let summary = "For each index, the element at that position of the table's line";
  let description = [{
    An index is clamped into range. If the op is `checked`, the check-indices pass reports it too.

    With `weights`, each element of the result has a run of indices, its taps, and is the sum in
    order of their elements times their weights. A weight of zero cancels even infinity.
  }];
  let arguments = (ins IngotTensor:$table, IntTensor:$indices, Optional<RealTensor>:$weights,
                       I64Attr:$axis, UnitAttr:$checked);
  let results = (outs IngotTensor:$result);
  let cost = "{.operations = workPerResult(getIndices(), *this, 16)}";
}

def ArgmaxAlongOp : Ingot_AlongOp<"argmax_along", [Exact]> {
  let summary = "Of each run of indices, the one that names the greatest element of the table's line";
  let description = [{
    Of equal elements the first wins, and so does the first NaN. Indices are as in gather_along.
  }];
  let arguments = (ins RealTensor:$table, IntTensor:$indices, I64Attr:$axis, UnitAttr:$checked);
  let results = (outs IntTensor:$result);
  let anchorKind = "FusionKind::gather_along";
  let cost = "{.operations = workPerResult(getIndices(), *this, 16)}";
}

def ScatterAlongOp : Ingot_AlongOp<"scatter_along",
    [Exact, AllTypesMatch<["base", "result"]>, AllElementTypesMatch<["base", "updates"]>,
     AllShapesMatch<["indices", "updates"]>]> {
  let summary = "Combines each update, in order, into the position of base's line that its index names";
  let description = "An index that is out of range changes nothing; `checked` is as for gather_along.";
  let arguments = (ins Combiner:$combiner, NumberTensor:$base, IntTensor:$indices,
                       NumberTensor:$updates, I64Attr:$axis, UnitAttr:$checked);
  let results = (outs NumberTensor:$result);
  let readsElementwise = "operand == 0";
  let cost = "{.operations = workPerResult(getUpdates(), *this, 16)}";
  let assemblyFormat = "$combiner " # tail;
}

def CumulateOp : Ingot_AlongOp<"cumulate", [AllTypesMatch<["x", "result"]>]> {
  let summary = "Each element combined with all before it, or with `reverse` all after it";
  let description = [{
    With `decay`, a sum is the recurrence y[i] = decay[i] y[i - 1] + x[i], which ignores the first
    decay. The order of a sum or a product is the back end's.
  }];
  let arguments = (ins Combiner:$combiner, NumberTensor:$x, Optional<RealTensor>:$decay,
                       I64Attr:$axis, UnitAttr:$reverse);
  let results = (outs NumberTensor:$result);
  let cost = "{.operations = 16}";
  let assemblyFormat = "$combiner " # tail;
}

def ArgsortOp : Ingot_AlongOp<"argsort", [Exact]> {
  let summary = "The positions of the least elements along the last axis, or the greatest, in order";
  let description = [{
    The result's last size says how many. Equal elements keep their order, -0 equals 0, and a NaN is
    above infinity.
  }];
  let arguments = (ins NumberTensor:$x, UnitAttr:$descending);
  let results = (outs IntTensor:$result);
  let shiftAxes = "";
  let cost = "{.operations = 160 + workPerResult(getX(), *this, 16)}";
  let assemblyFormat = "$x attr-dict `:` type($x) `->` type($result)";
}
