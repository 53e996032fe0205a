#ifndef INGOT_ENUMS
#define INGOT_ENUMS

include "mlir/IR/EnumAttr.td"

class Ingot_Enum<string name, string summary, list<string> cases>
    : I32EnumAttr<name, summary, !foreach(i, !range(cases), I32EnumAttrCase<cases[i], i>)> {
  let cppNamespace = "::ingot::ir";
}

def Comparison : Ingot_Enum<"Comparison", "how to compare", ["eq", "ne", "lt", "le", "gt", "ge"]>;

def Reducer : Ingot_Enum<"Reducer", "how to combine elements", ["sum", "max", "min"]>;

def Role : Ingot_Enum<"Role", "what a state is for",
  ["parameter", "user", "gradient", "optimizer", "hyperparameter", "report", "output", "control",
   "copy"]>;

def FusionKind : Ingot_Enum<"FusionKind", "the op that decides a kernel's loops",
  ["loop", "row", "column", "matmul", "gather", "scatter", "attention"]>;

#endif
