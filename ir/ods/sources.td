// Ops that make a tensor out of no other.

include "ir/ods/interfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def ConstantOp : Ingot_Primitive<"constant", "arithmetic", [AllTypesMatch<["value", "result"]>]> {
  let summary = "Fixed elements";
  let description = "A splat is built into the kernels that use it; any other is an argument.";
  let arguments = (ins ElementsAttr:$value);
  let results = (outs IngotTensor:$result);
  let batching = "newAxis";
  let cost = "{}";
  let assemblyFormat = "attr-dict $value";
}

def IotaOp : Ingot_Primitive<"iota", "arithmetic"> {
  let summary = "Each element's row-major position";
  let results = (outs IntTensor:$result);
  let batching = "newAxis";
  let assemblyFormat = "attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def RandomOp : Ingot_Primitive<"random", "arithmetic", [Exact]> {
  let summary = "Uniform in [0, 1), from a counter";
  let description = [{
    With T(key, counter) for Threefry-2x32 of 20 rounds, the op's key is
    T(T(stream[0..1], stream[2..3]), site), and the element at row-major position i is the top 24
    bits of the first word of T(key, i), over 2^24. `stream` is the seed, the step and the
    micro-batch; `site` is a hash of the op's path, an operand so that equal layers share kernels.
    A rank that makes only a part of the tensor gives each element's i as `positions`.
  }];
  let arguments = (ins IntTensor:$stream, IntTensor:$site, Optional<IntTensor>:$positions);
  let results = (outs RealTensor:$result);
  let batching = "special";
  let readsElementwise = "operand == 2";
  let cost = "{.operations = 48}";
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}
