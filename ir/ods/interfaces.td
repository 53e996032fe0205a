#ifndef INGOT_INTERFACES
#define INGOT_INTERFACES

include "ir/ods/dialect.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Primitive : OpInterface<"Primitive"> {
  let cppNamespace = "::ingot::ir";
  let description = "The rules that every op on tensors carries.";
  let methods = [
    InterfaceMethod<"Which axes of the operands and results are the same axis.",
      "::ingot::ir::DimensionRule", "dimensionRule">,
    InterfaceMethod<"How the precision pass treats the op.",
      "::ingot::ir::PrecisionRule", "precisionRule">,
    InterfaceMethod<"How vmap makes one op of a batch of them.",
      "::ingot::ir::Batching", "batching">,
    InterfaceMethod<"Adjusts the attributes once vmap has given every tensor a new axis 0.",
      "void", "shiftAxes">,
    InterfaceMethod<"Whether element i of the result reads only element i of this operand.",
      "bool", "readsElementwise", (ins "unsigned":$operand)>,
    InterfaceMethod<"The kind of kernel that is built around the op; none if it fuses into others.",
      "std::optional<::ingot::ir::FusionKind>", "anchorKind">,
    InterfaceMethod<"What the op computes, for the cost model and for profiles.",
      "::ingot::ir::Cost", "cost">,
    InterfaceMethod<"The op of MLIR's math dialect that computes one element, if there is one.",
      "::llvm::StringRef", "mathOp">,
    InterfaceMethod<"Whether a gradient flows from the results to an operand.",
      "bool", "passesGradient", (ins "unsigned":$operand), "",
      [{ return ::ingot::ir::isFloat($_op->getOperand(operand)); }]>,
    InterfaceMethod<[{
        Builds the operands' gradients from that of the first result. A null or absent entry stands
        for zero. Gradients that nothing needs are deleted as dead code.
      }], "::ingot::ir::Gradients", "derive",
      (ins "::ingot::ir::Builder&":$b, "::ingot::ir::Term":$g)>,
    InterfaceMethod<"The plainest computation of the results, which the interpreter then rounds.",
      "::ingot::ir::Arrays", "evaluate", (ins "::ingot::ir::Frame&":$frame)>,
  ];
  let verify = [{ return ::ingot::ir::verifyDimensions($_op); }];
  let verifyWithRegions = 1;
}

def View : OpInterface<"View"> {
  let cppNamespace = "::ingot::ir";
  let description = "An op that only renumbers the elements of its one operand.";
  let methods = [
    InterfaceMethod<"Where each element of the result lies in the operand.",
      "::ingot::ir::Layout", "layout">,
  ];
}

def Collective : OpInterface<"Collective"> {
  let cppNamespace = "::ingot::ir";
  let description = "An op whose result comes from its operands on each rank of a group.";
  let methods = [
    InterfaceMethod<"The ranks that take part together.", "::ingot::ir::RankGroup", "group", (ins),
      [{ return meshOf($_op).group($_op.getMeshAxes()); }]>,
    InterfaceMethod<"The results of the member at `position`, from each member's operands in turn.",
      "::ingot::ir::Arrays", "exchange",
      (ins "const ::ingot::ir::Arrays&":$members, "int64_t":$position)>,
  ];
}

def StateWrite : OpInterface<"StateWrite"> {
  let cppNamespace = "::ingot::ir";
  let description = "An op that changes a state: a write, or an accumulation.";
  let methods = [
    InterfaceMethod<"The state's name.", "::llvm::StringRef", "getState">,
    InterfaceMethod<"What is written or added.", "::mlir::Value", "getValue">,
    InterfaceMethod<"The same as an operand.", "::mlir::OpOperand&", "getValueMutable">,
  ];
}

def Pointwise : NativeOpTrait<"Pointwise"> { let cppNamespace = "::ingot::ir"; }
def Exact : NativeOpTrait<"Exact"> { let cppNamespace = "::ingot::ir"; }

// A field without a value here has no safe default: an op that leaves it out fails to build. The
// dimension rule, the derivative and the reference evaluation are C++, which must link.
// `overrides` lists the methods with a default that the op defines itself.
class Ingot_Primitive<string mnemonic, string precision, list<Trait> traits = [],
                      list<string> overrides = []>
    : Ingot_Op<mnemonic, traits # [Pure, DeclareOpInterfaceMethods<Primitive, overrides>]> {
  // For a contraction: the positions of the operands and results that are 16-bit.
  list<int> halfOperands = [];
  list<int> halfResults = [];
  // The rest are C++ for the methods of `Primitive`: a case of `Batching`, statements, and three
  // expressions.
  string batching = ?;
  code shiftAxes = "";
  code readsElementwise = "false";
  code anchorKind = "std::nullopt";
  code cost = "{.operations = 1}";
  string mathOp = "";
  code definitions = "";
  let extraClassDefinition = [{
    PrecisionRule $cppClass::precisionRule() {
      return {PrecisionClass::}] # precision # ", {" # !interleave(halfOperands, ", ") # "}, {"
        # !interleave(halfResults, ", ") # "}};" # [{
    }
    Batching $cppClass::batching() { return Batching::}] # batching # [{; }
    void $cppClass::shiftAxes() { }] # shiftAxes # [{ }
    bool $cppClass::readsElementwise(unsigned operand) { return }] # readsElementwise # [{; }
    std::optional<FusionKind> $cppClass::anchorKind() { return }] # anchorKind # [{; }
    Cost $cppClass::cost() { return }] # cost # [{; }
    llvm::StringRef $cppClass::mathOp() { return "}] # mathOp # [{"; }
  }] # definitions;
}

// `reference` is a C++ expression of doubles over the operands' elements x[0], x[1], ...
class Ingot_ElementwiseOp<string mnemonic, string text, string reference, list<Trait> traits = [],
                          string precision = "arithmetic", list<string> overrides = []>
    : Ingot_Primitive<mnemonic, precision, traits # [Pointwise], overrides> {
  let summary = text;
  let batching = "newAxis";
  let readsElementwise = "true";
  let definitions = [{
    DimensionRule $cppClass::dimensionRule() { return DimensionRule::elementwise(*this); }
    Arrays $cppClass::evaluate(Frame& frame) {
      return {mapElements(*this, frame, [&](llvm::ArrayRef<double> x) -> double {
        return }] # reference # [{;
      })};
    }
  }];
}

#endif
