// Ops that compute little or nothing, and tell a later pass something about a value.

include "ir/ods/interfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

class Identity<string mnemonic, string text, string precision, list<string> overrides = []>
    : Ingot_ElementwiseOp<mnemonic, text, "x[0]", [Exact, SameOperandsAndResultType], precision,
                          overrides> {
  let arguments = (ins IngotTensor:$x);
  let results = (outs IngotTensor:$result);
  let assemblyFormat = "$x attr-dict `:` type($result)";
}

def CopyOp : Identity<"copy", "The same value in a buffer of its own", "arithmetic">;

def StopGradientOp : Identity<"stop_gradient", "The same value, with no gradient", "arithmetic",
                              ["passesGradient"]>;

def BoundaryOp : Identity<"boundary", "A value to hold in the model's precision", "boundary"> {
  let description = [{
    Stands on residual sums and on the outputs of fp32 regions. Its derivative is a boundary too,
    so the precision pass, which removes them all, rounds a value and its gradient alike.
  }];
}

def StepMeanOp : Ingot_ElementwiseOp<"step_mean", "A mean over the targets of a whole step",
    "x[1] == 0 ? 0 : x[0] / x[1]", [SameOperandsAndResultType], "arithmetic", ["passesGradient"]> {
  let description = [{
    The scalar `total` over the mean of `count` across the step's micro-batches, or 0 where that is
    0. Averaged over the micro-batches, this is all totals over all counts.
  }];
  let arguments = (ins 0DTensorOf<[F32]>:$total, 0DTensorOf<[F32]>:$count);
  let results = (outs 0DTensorOf<[F32]>:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def CustomDerivativeOp : Ingot_Primitive<"custom_derivative", "arithmetic",
    [AttrSizedOperandSegments, IsolatedFromAbove, SingleBlock, AllTypesMatch<["value", "result"]>],
    ["passesGradient"]> {
  let summary = "The same value, with a derivative of the user's";
  let description = [{
    The region takes the result's gradient and then `saved`, and yields a gradient for each of
    `inputs`. None flows to `value`.
  }];
  let arguments = (ins RealTensor:$value, Variadic<RealTensor>:$inputs,
                       Variadic<IngotTensor>:$saved);
  let results = (outs RealTensor:$result);
  let batching = "special";
  let regions = (region SizedRegion<1>:$derivative);
  let assemblyFormat = [{
    $value `inputs` `(` $inputs `:` type($inputs) `)` (`saved` `(` $saved^ `:` type($saved) `)`)?
    attr-dict `:` type($result) $derivative
  }];
  let hasRegionVerifier = 1;
}
