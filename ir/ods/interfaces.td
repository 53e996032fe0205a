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
  let description = "An op whose result comes from its one operand on each rank of a group.";
  let methods = [
    InterfaceMethod<"The ranks that take part together.", "::ingot::ir::RankGroup", "group", (ins),
      [{
        return {static_cast<int64_t>($_op.getStride()), static_cast<int64_t>($_op.getSize())};
      }]>,
    InterfaceMethod<"The results of the member at `position`, from all members' operands.",
      "::ingot::ir::Arrays", "exchange",
      (ins "const ::ingot::ir::Arrays&":$members, "int64_t":$position)>,
  ];
}

def Pointwise : NativeOpTrait<"Pointwise"> { let cppNamespace = "::ingot::ir"; }
def Exact : NativeOpTrait<"Exact"> { let cppNamespace = "::ingot::ir"; }

// `overrides` lists the methods with a default that the op defines itself.
class Ingot_Primitive<string mnemonic, string precision, list<Trait> traits = [],
                      list<string> overrides = []>
    : Ingot_Op<mnemonic, traits # [Pure, DeclareOpInterfaceMethods<Primitive, overrides>]> {
  code definitions = "";
  // For a contraction: the positions of the operands and results that are 16-bit.
  list<int> halfOperands = [];
  list<int> halfResults = [];
  let extraClassDefinition = "PrecisionRule $cppClass::precisionRule() { return {PrecisionClass::"
    # precision # ", {" # !interleave(halfOperands, ", ") # "}, {" # !interleave(halfResults, ", ")
    # "}}; }\n" # definitions;
}

// `reference` is a C++ expression of doubles over the operands' elements x[0], x[1], ...
class Ingot_ElementwiseOp<string mnemonic, string text, string reference, list<Trait> traits = [],
                          string precision = "arithmetic", list<string> overrides = []>
    : Ingot_Primitive<mnemonic, precision, traits # [Pointwise], overrides> {
  let summary = text;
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
