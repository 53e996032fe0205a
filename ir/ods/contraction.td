// Ops that sum, or otherwise combine, along an axis.

include "ir/ods/enums.td"
include "ir/ods/interfaces.td"

def ReduceOp : Ingot_Primitive<"reduce", "arithmetic", [SameOperandsAndResultElementType]> {
  let summary = "Combines along axes, which stay at size 1";
  let arguments = (ins Reducer:$reducer, NumberTensor:$x, DenseI64ArrayAttr:$axes);
  let results = (outs NumberTensor:$result);
  let batching = "newAxis";
  let shiftAxes = "setAxes(afterNewAxis(getAxes()));";
  let anchorKind = [{
    product(shapeOf(*this).drop_front(getAxes().front())) == 1 ? FusionKind::row : FusionKind::column
  }];
  let assemblyFormat = "$reducer $x $axes attr-dict `:` type($x) `->` type($result)";
  let hasVerifier = 1;
}

def BlockSumsOp : Ingot_Primitive<"block_sums", "arithmetic"> {
  let summary = "The sum of each run of `block` elements, in row-major order; the last may be short";
  let description = [{
    The first level of the gradient norm. It stays an op until the data-parallel pass, which gives
    each rank whole blocks.
  }];
  let arguments = (ins RealTensor:$x, I64Attr:$block);
  let results = (outs RealTensor:$result);
  let batching = "never";
  let assemblyFormat = "$x `of` $block attr-dict `:` type($x) `->` type($result)";
  let hasVerifier = 1;
}

def MatmulOp : Ingot_Primitive<"matmul", "contraction"> {
  let summary = "[..., M, K] x [..., K, N] + [N] -> [..., M, N]";
  let description = [{
    Sums in f32, adds the bias, and only then rounds to the result type. `extras` are the bias, if
    there is one, and then an f32 scalar for each operand if these are fp8. The product of those two
    scales multiplies the sum. Only fp8 operands may differ in type.
  }];
  let arguments = (ins FactorTensor:$lhs, FactorTensor:$rhs, Variadic<FloatTensor>:$extras);
  let results = (outs FloatTensor:$result);
  let batching = "special";
  let anchorKind = "FusionKind::matmul";
  let cost = "{.flops = 2 * countOf(*this) * shapeOf(getLhs()).back()}";
  let halfOperands = [0, 1, 2];
  let halfResults = [0];
  let assemblyFormat = [{
    $lhs `,` $rhs `` custom<Extras>($extras) attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// Null without one.
    Value getBias() { return getExtras().size() % 2 == 1 ? getExtras().front() : Value(); }
    /// That of the left operand and that of the right one, or none.
    mlir::OperandRange getScales() { return getExtras().drop_front(getExtras().size() % 2); }
  }];
  let hasVerifier = 1;
}

// Products in which each of R rows belongs to one of G groups. ir/grouped.h has what they share.
class Ingot_GroupedOp<string mnemonic>
    : Ingot_Primitive<mnemonic, "contraction", [AllElementTypesMatch<["lhs", "rhs"]>]> {
  let arguments = (ins FloatTensor:$lhs, FloatTensor:$rhs, IntTensor:$groups, UnitAttr:$sorted,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$filled);
  let results = (outs FloatTensor:$result);
  let batching = "never";
  let anchorKind = "FusionKind::grouped";
  let cost = "{.flops = Grouped::of(*this)->flops()}";
  let halfOperands = [0, 1];
  let halfResults = [0];
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def GroupedMatmulOp : Ingot_GroupedOp<"grouped_matmul"> {
  let summary = "Each row of [R, K] times its group's matrix of [G, K, N] -> [R, N]";
  let description = [{
    `groups` [R] names each row's group. If the rows are `sorted` by group, as kernels need them,
    it is [G] instead, and holds the row at which each group ends, ascending. A row of no group
    gives zeros. `filled` is how many rows have a group on average, if not all; it changes no
    result. Sums are as in matmul.
  }];
}

def GroupedOuterOp : Ingot_GroupedOp<"grouped_outer"> {
  let summary = "[K, R] x [R, N], summed over each group's own rows -> [G, K, N]";
  let description = "The gradient of grouped_matmul's matrices, with the same `groups`.";
}
