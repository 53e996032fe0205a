include "ir/ods/interfaces.td"

// Unlike an APFloat, a float can be a builder's default argument.
def PlainF32Attr : FloatAttrBase<F32, "32-bit float attribute"> {
  let returnType = "float";
  let convertFromStorage = "$_self.getValue().convertToFloat()";
}

class Ingot_AttentionOp<string mnemonic, dag own, dag last = (ins)> : Ingot_Primitive<mnemonic, "contraction",
    [AttrSizedOperandSegments, AllElementTypesMatch<["q", "k", "v"]>]> {
  let arguments = !con((ins FloatTensor:$q, FloatTensor:$k, FloatTensor:$v), own,
    (ins Optional<RealTensor>:$bias, Optional<BoolTensor>:$mask,
         Optional<IntTensor>:$stream, Optional<IntTensor>:$site, Optional<IntTensor>:$firstHead),
    last,
    (ins F32Attr:$scale, BoolAttr:$causal, F32Attr:$dropout,
         DefaultValuedAttr<I64Attr, "0">:$allHeads,
         DefaultValuedOptionalAttr<I64Attr, "0">:$window,
         DefaultValuedOptionalAttr<PlainF32Attr, "0">:$softcap));
  string options = [{
    (`bias` $bias^)? (`mask` $mask^)? (`random` $stream^ `,` $site)?
    (`first_head` $firstHead^)?
  }];
  string types = "attr-dict `:` functional-type(operands, results)";
  let anchorKind = "FusionKind::attention";
  let useCustomPropertiesEncoding = 1;
  let definitions = [{
    mlir::LogicalResult $cppClass::readProperties(mlir::DialectBytecodeReader& reader,
                                                  mlir::OperationState& state) {
      return readFields<$cppClass>(reader, state.getOrAddProperties<Properties>());
    }
    void $cppClass::writeProperties(mlir::DialectBytecodeWriter& writer) {
      writer.writeOptionalAttribute(getPropertiesAsAttr(getContext(), getProperties()));
    }
  }];
  let hasVerifier = 1;
}

def AttentionOp : Ingot_AttentionOp<"attention", (ins), (ins Optional<IntTensor>:$past)> {
  let summary = "softmax(scale q k^T + bias) v, in tiles that never store the scores";
  let description = [{
    q is [B, Q, H, D], k is [B, K, G, D] and v is [B, K, G, E], where G divides H and head h uses
    group h / (H / G). `bias` and `mask` are [B, H, Q, K], usually as a broadcast. `out` is
    [B, Q, H, E]. `maximum` and `lse` are [B, H, Q]: each query's greatest score, and the log of the
    sum of exp(score - maximum). They stay apart because a large maximum would absorb the logarithm.
    A query that sees no key gives zeros, a `maximum` of 0 and an `lse` of infinity. cuDNN
    gives a `maximum` of 0 for every query, and the sum of the two as `lse`.

    With `past` [B], which is clamped to [0, K], a causal query i sees the keys up to past[b] + i.
    Q may then differ from K, as when k and v are a cache, and the op has no derivative.

    Scores are f32. Probabilities round to the type of v before they multiply it.

    A `softcap` c above 0 turns each scaled score s into c tanh(s / c), before the bias. With a
    `window` w above 0, a query sees only keys that are less than w positions from its own.

    Dropout draws 16 bits for each probability, under the key that `random` describes. The counter
    is ((b H + h) Q + q, k / 4), and k % 4 picks the low or high half of the first word, then of the
    second. A probability is dropped if its bits are below round(65536 dropout). On a rank that has
    only some of the heads, the counter's H is `allHeads` and its h starts at the scalar `firstHead`.
    Until the tensor-parallel pass, that may be a vector, with a start for each equal run of heads.

    `kept`, which only a plan adds, has a bit for each probability that dropout keeps. A kernel need
    not store those of the keys that a query does not see.
  }];
  let results = (outs FloatTensor:$out, RealTensor:$lse, RealTensor:$maximum,
                      Optional<IntTensor>:$kept);
  let batching = "intoRows";
  let cost = "{.flops = forwardFlops(*this), .slowdown = kSoftmaxSlowdown}";
  let halfOperands = [0, 1, 2];
  let halfResults = [0];
  let assemblyFormat = "$q `,` $k `,` $v " # options # "(`past` $past^)? " # types;
}

def AttentionGradOp : Ingot_AttentionOp<"attention_grad",
    (ins FloatTensor:$dOut, RealTensor:$lse, RealTensor:$maximum, RealTensor:$delta),
    (ins Optional<FloatTensor>:$out, Optional<IntTensor>:$kept)> {
  let summary = "The gradients of attention, from scores computed again";
  let description = [{
    `lse`, `maximum` and `delta` are [B, Q, H], and `delta` is the sum of dOut times out over E.
    The probabilities and the scores' gradients round to the type of q before their products. `dBias`
    is those gradients unrounded, and is stored only if it is used. `out` is the forward result, for
    a library that computes `delta` itself. With the forward op's `kept`, nothing is drawn.
  }];
  let results = (outs FloatTensor:$dQ, FloatTensor:$dK, FloatTensor:$dV, RealTensor:$dBias);
  let batching = "never";
  // Four products that count, and a fifth for the scores.
  let cost = "{.flops = 2 * forwardFlops(*this), .slowdown = kSoftmaxSlowdown * 5 / 4}";
  let halfOperands = [0, 1, 2, 3];
  let halfResults = [0, 1, 2];
  let assemblyFormat = "$q `,` $k `,` $v `,` $dOut `,` $lse `,` $maximum `,` $delta " # options
                       # "(`out` $out^)? (`kept` $kept^)? " # types;
}
