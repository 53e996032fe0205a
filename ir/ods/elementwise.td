// Ops that compute each element from the operands' elements at the same position. All operands
// have the result's shape: broadcasting is an op of its own.

include "ir/ods/enums.td"
include "ir/ods/interfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

class Uniform<string mnemonic, string text, Type type, string reference, list<Trait> traits>
    : Ingot_ElementwiseOp<mnemonic, text, reference, traits # [SameOperandsAndResultType]> {
  let results = (outs type:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

class Unary<string mnemonic, string text, Type type, string reference, list<Trait> traits = []>
    : Uniform<mnemonic, text, type, reference, traits> {
  let arguments = (ins type:$x);
}

class Binary<string mnemonic, string text, Type type, string reference, list<Trait> traits = []>
    : Uniform<mnemonic, text, type, reference, traits> {
  let arguments = (ins type:$lhs, type:$rhs);
}

def AddOp : Binary<"add", "Sum; integers wrap", NumberTensor, "x[0] + x[1]", [Exact]>;
def SubOp : Binary<"sub", "Difference; integers wrap", NumberTensor, "x[0] - x[1]", [Exact]>;
def MulOp : Binary<"mul", "Product; integers wrap", NumberTensor,
                   "isFloat(getResult()) ? x[0] * x[1] : wrappedProduct(x[0], x[1])", [Exact]>;
def DivOp : Binary<"div", "Quotient", RealTensor, "x[0] / x[1]", [Exact]> {
  let cost = "{.operations = 8}";
}
def QuotientOp : Binary<"quotient", "Integer quotient, rounded toward zero; 0 for a divisor of 0",
                        IntTensor, "x[1] == 0 ? 0 : std::trunc(x[0] / x[1])", [Exact]> {
  let cost = "{.operations = 64}";
}
def MaxOp : Binary<"max", "The greater, or NaN", NumberTensor, "greater(x[0], x[1])", [Exact]>;
def MinOp : Binary<"min", "The lesser, or NaN", NumberTensor, "lesser(x[0], x[1])", [Exact]>;
def AndOp : Binary<"and", "Conjunction, bit by bit", BitsTensor, "int(x[0]) & int(x[1])", [Exact]>;
def OrOp : Binary<"or", "Disjunction, bit by bit", BitsTensor, "int(x[0]) | int(x[1])", [Exact]>;

def NotOp : Unary<"not", "Negation", BoolTensor, "x[0] == 0", [Exact]>;
def NegOp : Unary<"neg", "The opposite sign", NumberTensor, "-x[0]", [Exact]>;
def AbsOp : Unary<"abs", "Magnitude", NumberTensor, "std::abs(x[0])", [Exact]>;

// A function of f32 that <cmath>, CUDA and MLIR's math dialect all have under the op's name.
class Math<string name, string text, int operations, list<Trait> traits = []>
    : Unary<name, text, RealTensor, "std::" # name # "(x[0])", traits> {
  let cost = "{.operations = " # operations # "}";
  let mathOp = "math." # name;
}

def FloorOp : Math<"floor", "Rounds down to an integer", 1, [Exact]>;
def SqrtOp : Math<"sqrt", "Square root", 8, [Exact]>;

// Each back end has its own approximations of these.
def ExpOp : Math<"exp", "Exponential", 16>;
def LogOp : Math<"log", "Natural logarithm", 16>;
def TanhOp : Math<"tanh", "Hyperbolic tangent", 16>;
def ErfOp : Math<"erf", "Error function", 16>;
def SinOp : Math<"sin", "Sine", 16>;
def CosOp : Math<"cos", "Cosine", 16>;
def AtanOp : Math<"atan", "Arctangent", 16>;

def FmaOp : Uniform<"fma", "a b + c, rounded once", RealTensor, "fusedSum(x[0], x[1], x[2])",
                    [Exact]> {
  let arguments = (ins RealTensor:$a, RealTensor:$b, RealTensor:$c);
}

def Nf4Op : Ingot_ElementwiseOp<"nf4", "An element of a block in NF4: its level times its scale",
    "nf4Element(x[0], x[1], x[2])", [Exact, SameTypeOperands]> {
  let description = [{
    `codes` is a word of eight codes, `position` says which of them, and `scale` has the bits of an
    f32. runtime/base/nf4.h gives the format.
  }];
  let arguments = (ins IntTensor:$codes, IntTensor:$position, IntTensor:$scale);
  let results = (outs RealTensor:$result);
  let cost = "{.operations = 24}";
  let assemblyFormat = "operands attr-dict `:` type($codes) `->` type($result)";
}

def CompareOp : Ingot_ElementwiseOp<"compare", "Compares; only `ne` holds for a NaN",
    "holds(getComparison(), x[0], x[1])", [Exact, SameTypeOperands]> {
  let arguments = (ins Comparison:$comparison, NumberTensor:$lhs, NumberTensor:$rhs);
  let results = (outs BoolTensor:$result);
  let assemblyFormat = "$comparison $lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)";
}

def SelectOp : Ingot_ElementwiseOp<"select", "Chooses by a condition", "x[0] != 0 ? x[1] : x[2]",
    [Exact, AllTypesMatch<["ifTrue", "ifFalse", "result"]>]> {
  let arguments = (ins BoolTensor:$condition, IngotTensor:$ifTrue, IngotTensor:$ifFalse);
  let results = (outs IngotTensor:$result);
  let assemblyFormat = "operands attr-dict `:` type($condition) `,` type($result)";
}

def CastOp : Ingot_ElementwiseOp<"cast", "Converts to another element type",
    "convert(x[0], getType().getElementType())", [Exact]> {
  let description = [{
    To a float it rounds to nearest, ties to even. To i32 it truncates and saturates, and NaN gives
    0. To a boolean it tests for non-zero. A narrower float converts only to and from f32. To fp8
    it saturates, infinities too.
  }];
  let arguments = (ins IngotTensor:$x);
  let results = (outs IngotTensor:$result);
  let assemblyFormat = "$x attr-dict `:` type($x) `->` type($result)";
  let hasVerifier = 1;
}
