// State, and the grouping of ops into kernels.

include "ir/ods/enums.td"
include "ir/ods/interfaces.td"
include "mlir/IR/SymbolInterfaces.td"

def StateOp : Ingot_Op<"state", [Symbol, HasParent<"::mlir::ModuleOp">]> {
  let summary = "A tensor that lasts from one run of an entry point to the next";
  let description = [{
    It holds `fill` until something writes it. A state of a training `step` may have a `key`: the
    name of a hyperparameter, an output, an input or an optimizer state. An `fp32` parameter is never
    rounded.
  }];
  // Stored programs encode exactly these attributes, so a new one goes into keys.td.
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<IngotTensor>:$type, Role:$role,
                       OptionalAttr<F64Attr>:$fill, OptionalAttr<StrAttr>:$step,
                       OptionalAttr<StrAttr>:$key, UnitAttr:$fp32);
  let assemblyFormat = "$role $sym_name attr-dict `:` $type";
  let extraClassDeclaration = [{
    /// Only hand-written IR omits the fill.
    double fillValue() { return getFillAttr() ? getFillAttr().getValueAsDouble() : 0; }
  }];
}

def ReadOp : Ingot_Op<"read", [Pure, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "What a state held when the entry point began";
  let arguments = (ins FlatSymbolRefAttr:$state);
  let results = (outs IngotTensor:$result);
  let assemblyFormat = "$state attr-dict `:` type($result)";
}

def WriteOp : Ingot_Op<"write", [StateWrite, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "What a state holds when the entry point ends";
  let description = "No read sees a write of the same run, wherever the two stand.";
  let arguments = (ins FlatSymbolRefAttr:$state, IngotTensor:$value);
  let assemblyFormat = "$state `,` $value attr-dict `:` type($value)";
}

def AccumulateOp
    : Ingot_Op<"accumulate", [StateWrite, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Adds a micro-batch's value to a state, or replaces the state if `first` holds";
  let description = [{
    On several ranks it adds the values of all ranks that have a copy of the state, in their order.
    The ranks of a context group each give a part of a weight's gradient, and count once otherwise.
    The data-parallel pass lowers it to collectives, sums and a write.
  }];
  let arguments = (ins FlatSymbolRefAttr:$state, NumberTensor:$value, 0DTensorOf<[I1]>:$first);
  let assemblyFormat = [{
    $state `,` $value `first` $first attr-dict `:` type($value) `,` type($first)
  }];
}

def FusionOp : Ingot_Op<"fusion", [Pure, IsolatedFromAbove, SingleBlock]> {
  let summary = "Ops that run as one kernel";
  let description = [{
    The kernel visits each point of `space` once. A result has one element for each point, in
    row-major order, or, in a row or column fusion, one for each line along `axis`.
  }];
  let arguments = (ins FusionKind:$kind, Variadic<IngotTensor>:$inputs, DenseI64ArrayAttr:$space,
                       OptionalAttr<I64Attr>:$axis);
  let results = (outs Variadic<IngotTensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $kind $space (`axis` $axis^)? `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)
    $region
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// The values in the body that become the results.
    ::mlir::OperandRange yielded();
  }];
}

def YieldOp : Ingot_Op<"yield", [Pure, Terminator]> {
  let summary = "Ends a region with its results";
  let arguments = (ins Variadic<IngotTensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}
