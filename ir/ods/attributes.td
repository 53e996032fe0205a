// The attributes with several fields. keys.td says under which name, and where, each is stored.

include "ir/ods/dialect.td"
include "ir/ods/enums.td"
include "mlir/IR/AttrTypeBase.td"

// "loss_scaling" -> "LossScaling"
class Camel<string name> {
  string text = !subst("_", "", !interleave(!foreach(i, !range(!size(name)),
      !if(!eq(!substr("_" # name, i, 1), "_"), !toupper(!substr(name, i, 1)), !substr(name, i, 1))),
      ""));
}

// Written as `#ingot.key<field = value, ...>`. Beside `getField()` it has `withField(value)`, which
// gives a copy with that field changed.
class Ingot_Attr<string name, string key, dag fields> : AttrDef<Ingot_Dialect, name> {
  defvar names = !foreach(i, !range(!size(fields)), Camel<!getdagname(fields, i)>.text);
  let mnemonic = key;
  let parameters = fields;
  let assemblyFormat = "`<` struct(params) `>`";
  let extraClassDeclaration = !interleave(!foreach(changed, names,
      name # "Attr with" # changed # "(auto value) const { return get(getContext(), "
      # !interleave(!foreach(own, names, !if(!eq(own, changed), "value", "get" # own # "()")), ", ")
      # "); }"), "\n");
}

// An integer that is not negative.
def Count : AttrParameter<"int64_t", ""> { let parser = "parseCount($_parser)"; }

class ListOf<string element> : ArrayRefParameter<element> {
  let parser = "parseList<" # element # ">($_parser)";
  let printer = "printList($_printer, $_self)";
}

def OptionsAttr : Ingot_Attr<"Options", "options", (ins
  AnyTypeOf<[F32, BF16, F16]>:$precision,
  // The type that holds frozen weights; `none` for the type that the entry points read them in.
  AnyTypeOf<[F32, BF16, F16, NoneType]>:$frozen,
  "bool":$fp32_residuals, "bool":$loss_scaling, "bool":$fusion, "bool":$buffer_reuse,
  EnumParameter<Device>:$device)>;

// `budget` is the most bytes of the device's memory, with the scratch of `threads`; 0 for no limit.
def MemoryAttr : Ingot_Attr<"Memory", "memory", (ins
  EnumParameter<RecomputeLevel>:$recompute, Count:$budget, Count:$threads)>;

def OffloadAttr : Ingot_Attr<"Offload", "offload", (ins
  "bool":$optimizer, "bool":$gradients, "bool":$parameters, "bool":$activations)>;

// `simplify` runs several times, so `after` is the last pass but for that one.
def StageAttr : Ingot_Attr<"Stage", "stage", (ins EnumParameter<Stage>:$after, "bool":$simplified)>;

def GroupAttr : Ingot_Attr<"Group", "group", (ins
  StringRefParameter<>:$name, ListOf<"mlir::FlatSymbolRefAttr">:$parameters,
  "mlir::FloatAttr":$rate_scale, "mlir::FloatAttr":$weight_decay)>;

// With `tries_update` the optimizer may give values that are not finite, so it runs as a trial first.
def StepAttr : Ingot_Attr<"Step", "step", (ins
  StringRefParameter<>:$name, "bool":$tries_update, ListOf<"GroupAttr">:$groups)>;

def StepsAttr : ArrayOfAttr<Ingot_Dialect, "Steps", "steps", "StepAttr"> {
  let parameters = (ins ListOf<"StepAttr">:$value);
  let assemblyFormat = "`<` $value `>`";
}

// The phase decides which of the other fields the entry point has. `name` is the user's: of a function,
// of a step's further shape, or of an evaluation that belongs to no step.
def EntryAttr : Ingot_Attr<"Entry", "entry", (ins
  EnumParameter<Phase>:$phase, StringRefParameter<"", "\"\"">:$step,
  OptionalParameter<"mlir::FlatSymbolRefAttr">:$parameter, StringRefParameter<"", "\"\"">:$name)>;

def PurposeAttr : EnumAttr<Ingot_Dialect, Purpose, "purpose"> {
  let assemblyFormat = "`<` $value `>`";
}

// The indices have `shape`, and must be below `limit`. `input` is empty if the graph computes them.
// A `limit` of 0 marks a condition of the user's, whose message is in `input`.
def CheckAttr : Ingot_Attr<"Check", "check", (ins
  StringRefParameter<>:$input, ListOf<"int64_t">:$shape, Count:$limit,
  "mlir::LocationAttr":$location)>;
