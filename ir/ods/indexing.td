// Ops that follow indices. They never read out of range; the check-indices pass reports an index
// that would.

include "ir/ods/interfaces.td"

class Ingot_IndexingOp<string mnemonic, string precision, list<Trait> traits = []>
    : Ingot_Primitive<mnemonic, precision, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def GatherOp : Ingot_IndexingOp<"gather", "lookup",
    [Exact, AllElementTypesMatch<["table", "result"]>]> {
  let summary = "Rows of table [N, D] by indices [M] -> [M, D]; an index is clamped into range";
  let arguments = (ins IngotTensor:$table, IntTensor:$indices);
  let results = (outs IngotTensor:$result);
  let batching = "intoTable";
  let anchorKind = "FusionKind::gather";
}

def ScatterAddOp : Ingot_IndexingOp<"scatter_add", "arithmetic"> {
  let summary = "Adds updates [M, D], in order, to the rows of base [N, D] that indices [M] name";
  let description = "An index that is out of range adds nothing.";
  let arguments = (ins RealTensor:$base, IntTensor:$indices, RealTensor:$updates);
  let results = (outs RealTensor:$result);
  let batching = "intoTable";
  let readsElementwise = "operand == 0";
  let anchorKind = "FusionKind::scatter";
}

def UpdateSliceOp : Ingot_IndexingOp<"update_slice", "movement",
    [AllElementTypesMatch<["base", "values", "result"]>]> {
  let summary = "base [P..., N, R...] with values [P..., M, R...] at the positions from starts [P...] on";
  let description = [{
    Positions outside [0, N) are left out. Where the result takes the place of `base`, as when it
    goes back into the state that `base` was read from, the kernel touches only those M positions.
  }];
  let arguments = (ins IngotTensor:$base, IntTensor:$starts, IngotTensor:$values);
  let results = (outs IngotTensor:$result);
  let batching = "newAxis";
  let readsElementwise = "operand == 0";
  let anchorKind = "FusionKind::update";
  let cost = "{}";
  let hasVerifier = 1;
}

// The two ops of a row-sparse update. In place, as for update_slice, they touch only the named rows.
class Ingot_RowsOp<string mnemonic> : Ingot_IndexingOp<mnemonic, "arithmetic",
    [AllTypesMatch<["base", "result"]>, AllElementTypesMatch<["base", "values"]>]> {
  let results = (outs NumberTensor:$result);
  let batching = "never";
  let anchorKind = "FusionKind::update";
  let cost = "{}";
}

def PutRowsOp : Ingot_RowsOp<"put_rows"> {
  let summary = "Puts values [M, D], in order, into the rows of base [N, D] that indices [M] name";
  let description = "An index that is out of range changes nothing.";
  let arguments = (ins NumberTensor:$base, IntTensor:$indices, NumberTensor:$values);
  let readsElementwise = "operand == 0";
}

def UpdateRowsOp : Ingot_RowsOp<"update_rows"> {
  let summary = "base with the same rows of `values` in the rows that the first `count` indices name";
  let description = [{
    The index i names the row i / `group`, if `values` has it. A count above the number of indices
    names every row. Only those rows of `values` are computed, so if it depends on `base`, no row may
    be named twice. A base [N, 1] of another shape than `values` takes the sums of the rows.
  }];
  let arguments = (ins NumberTensor:$base, IntTensor:$indices, 0DTensorOf<[I32]>:$count,
                       NumberTensor:$values, I64Attr:$group);
  let readsElementwise = "operand == 0 || (operand == 3 && !sumsRows())";
  let extraClassDeclaration = "bool sumsRows() { return getValues().getType() != getType(); }";
  let hasVerifier = 1;
}

def CrossEntropyOp : Ingot_IndexingOp<"cross_entropy", "arithmetic"> {
  let summary = "-log softmax(logits)[label] for logits [M, V] and labels [M]";
  let description = "Zero for a label that is `ignored` or out of range.";
  let arguments = (ins RealTensor:$logits, IntTensor:$labels, SI32Attr:$ignored);
  let results = (outs RealTensor:$loss);
  let batching = "intoRows";
}

def LinearCrossEntropyOp : Ingot_IndexingOp<"linear_cross_entropy", "contraction",
    [AllElementTypesMatch<["x", "weight"]>]> {
  let summary = "The cross-entropy of x [M, K] weight [V, K]^T + bias [V], without the logits";
  let arguments = (ins FloatTensor:$x, FloatTensor:$weight, IntTensor:$labels,
                       Optional<FloatTensor>:$bias, SI32Attr:$ignored);
  let results = (outs RealTensor:$loss);
  let batching = "never";
  let halfOperands = [0, 1, 3];
}

def LinearCrossEntropyGradOp : Ingot_IndexingOp<"linear_cross_entropy_grad", "contraction",
    [AllElementTypesMatch<["x", "weight"]>]> {
  let summary = "The gradients of linear_cross_entropy, and its loss from the same logits";
  let arguments = (ins FloatTensor:$x, FloatTensor:$weight, IntTensor:$labels,
                       RealTensor:$dLoss, Optional<FloatTensor>:$bias, SI32Attr:$ignored);
  let results = (outs FloatTensor:$dX, RealTensor:$dWeight, RealTensor:$dBias, RealTensor:$loss);
  let batching = "never";
  let halfOperands = [0, 1, 4];
  let halfResults = [0];
}
