#ifndef INGOT_ENUMS
#define INGOT_ENUMS

include "mlir/IR/EnumAttr.td"

class Ingot_Enum<string name, string summary, list<string> cases>
    : I32EnumAttr<name, summary, !foreach(i, !range(cases), I32EnumAttrCase<cases[i], i>)> {
  let cppNamespace = "::ingot::ir";
}

// An enum for the fields of attributes. In C++ its cases have '_' for '-'.
class Ingot_FieldEnum<string name, string summary, list<string> cases> : I32Enum<name, summary,
    !foreach(i, !range(cases), I32EnumCase<!subst("-", "_", cases[i]), i, cases[i]>)> {
  let cppNamespace = "::ingot::ir";
}

def Comparison : Ingot_Enum<"Comparison", "how to compare", ["eq", "ne", "lt", "le", "gt", "ge"]>;

def Reducer : Ingot_Enum<"Reducer", "how to combine elements", ["sum", "max", "min"]>;

def Combiner : Ingot_Enum<"Combiner", "how an element changes what came before it",
  ["sum", "product", "max", "min", "replace"]>;

def Role : Ingot_Enum<"Role", "what a state is for",
  ["parameter", "user", "gradient", "optimizer", "hyperparameter", "report", "output", "control",
   "copy", "cache"]>;

def FusionKind : Ingot_Enum<"FusionKind", "the op that decides a kernel's loops",
  ["loop", "row", "column", "matmul", "gather", "scatter", "attention",
   "gather_along", "scatter_along", "cumulate", "argsort", "update", "grouped"]>;

// In the order of passes/pipeline.cpp, without `simplify`.
def Stage : Ingot_FieldEnum<"Stage", "a pass",
  ["frontend", "count-targets", "recognize-loss", "mark-residuals", "mark-linear", "autodiff",
   "check-indices", "merge-loss", "precision", "quantize", "frozen-weights", "context-parallel",
   "expand-loss", "expand-convolution", "tensor-parallel", "expert-parallel", "sort-rows",
   "guard-update", "loss-scaling", "split-reductions", "pack-weights", "library-attention",
   "form-fma", "align-steps", "cut-stages", "recompute-regions", "choose-plan", "defer-tied-gradient",
   "recompute", "segment-scans", "weight-copies", "dropout-masks", "sparse-rows", "data-parallel",
   "split-stages", "offload", "fusion", "offload-activations", "schedule", "memory-plan"]>;

// docs/architecture.md says when each runs. The first four belong to a training step.
// `initialize_piece` gives, in f32, a piece of the first values of a weight that is held in 16 bits.
def Phase : Ingot_FieldEnum<"Phase", "what an entry point does",
  ["count", "accumulate", "apply", "evaluate", "initialize", "initialize_piece", "predict",
   "function"]>;

// As `Purpose` in runtime/format/program.fbs, which describes each.
def Purpose : Ingot_FieldEnum<"Purpose", "what a state of the compiler's own holds",
  ["loss", "grad_norm", "loss_scale", "gradient_divisor", "skipped", "updates", "fault", "trial",
   "loss_sum", "count", "pending", "overflows", "clean"]>;

// Each level recomputes all that the level before it does.
def RecomputeLevel : Ingot_FieldEnum<"RecomputeLevel", "how much the backward pass recomputes",
  ["none", "selective", "full"]>;

def Device : Ingot_FieldEnum<"Device", "a kind of device", ["cpu", "cuda"]>;

// The axes of the mesh, outermost first: the ranks along the last axis are neighbours.
defvar meshAxes = ["pipeline", "data", "expert", "context", "tensor"];
def MeshAxes : I32BitEnum<"MeshAxes", "mesh axes", [I32BitEnumCaseNone<"none">] #
    !foreach(i, !range(meshAxes), I32BitEnumCaseBit<meshAxes[i], i>)> {
  let cppNamespace = "::ingot::ir";
}

#endif
