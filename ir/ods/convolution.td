// Ops that slide a window along axes. ir/convolution.h declares them.

include "ir/ods/interfaces.td"

// The three convolutions are one sum of products, solved for each of its three tensors:
//
//   x [batch, length..., C]    weight [kernel..., C / groups, O]    y [batch, count..., O]
//
// Window o and tap k of an axis meet x at o stride + k dilation - padding, and x is zero outside
// its length. The pass expand-convolution turns them all into matmuls.
class Ingot_Convolution<string mnemonic, string text, dag tensors>
    : Ingot_Primitive<mnemonic, "contraction"> {
  let summary = text;
  let arguments = !con(tensors, (ins DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                                     DenseI64ArrayAttr:$padding, I64Attr:$groups));
  let results = (outs FloatTensor:$result);
  let batching = "intoGroups";
  let halfOperands = [0, 1, 2];
  let halfResults = [0];
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def ConvolutionOp : Ingot_Convolution<"convolution",
    "y from x and the weight; sums in f32, adds the bias, and only then rounds",
    (ins FloatTensor:$x, FloatTensor:$weight, Optional<FloatTensor>:$bias)>;

def TransposedConvolutionOp : Ingot_Convolution<"transposed_convolution",
    "x from y and the weight, with a bias likewise: a convolution's gradient for its data",
    (ins FloatTensor:$y, FloatTensor:$weight, Optional<FloatTensor>:$bias)>;

def FilterGradientOp : Ingot_Convolution<"filter_gradient",
    "The weight from x and y: a convolution's gradient for its filter",
    (ins FloatTensor:$x, FloatTensor:$y)>;

def WindowsOp : Ingot_Primitive<"windows", "movement",
    [SameOperandsAndResultElementType, DeclareOpInterfaceMethods<View>]> {
  let summary = "One axis as two, [count, size]: (o, k) is position o stride + k dilation";
  let arguments = (ins IngotTensor:$x, I64Attr:$axis, I64Attr:$stride, I64Attr:$dilation);
  let results = (outs IngotTensor:$result);
  let batching = "newAxis";
  let shiftAxes = "setAxis(getAxis() + 1);";
  let cost = "{}";
  let assemblyFormat = [{
    $x `axis` $axis `stride` $stride `dilation` $dilation attr-dict `:` type($x) `->` type($result)
  }];
  let hasVerifier = 1;
}
