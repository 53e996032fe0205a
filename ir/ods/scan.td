// Loops. A loop has no region: its ops stand in the entry point like any others, with the shapes of
// one step, so every pass sees a flat block. ir/scans.h finds the ops of each loop.
//
//   %s = ingot.scan 300
//   %x = ingot.unstack %s, %xs            position t of %xs
//   %h = ingot.carry %s, %first
//   %next = ingot.tanh (%h * %w + %x)     %w is the same at every position
//   %end = ingot.end_scan %s (%h) next (%next)
//   %all = ingot.stack %end, %next
//   %last = ingot.last %end, %h
//
// A value that depends on a `scan` *varies*: there is one for each position, until a `stack` or a
// `last` takes it out of the loop. A later loop may use it too, and gets the value at its own
// position. That is how a backward pass reads what the forward pass has computed.

include "ir/ods/interfaces.td"

defvar ScanToken = 0DTensorOf<[I32]>;

class Ingot_ScanOp<string mnemonic, string text, list<Trait> traits = []>
    : Ingot_Op<mnemonic, traits # [Pure]> {
  let summary = text;
  let results = (outs IngotTensor:$result);
  string types = "attr-dict `:` functional-type(operands, results)";
  let assemblyFormat = "operands " # types;
  let hasVerifier = 1;
}

def ScanOp : Ingot_ScanOp<"scan", "Begins a loop over `steps` positions, from the last if `reverse`"> {
  let description = [{
    The result only names the loop. `after` are the ends of the loops whose values this one reads.
  }];
  let arguments = (ins Variadic<ScanToken>:$after, I64Attr:$steps, UnitAttr:$reverse);
  let results = (outs ScanToken:$result);
  let assemblyFormat = "$steps (`reverse` $reverse^)? (`after` $after^)? " # types;
}

def UnstackOp : Ingot_ScanOp<"unstack", "At position t, the row `first` + t of `rows`"> {
  let arguments = (ins ScanToken:$scan, IngotTensor:$rows, DefaultValuedAttr<I64Attr, "0">:$first);
}

def CarryOp : Ingot_ScanOp<"carry",
    "`initial` in a loop's first step, and then what its `end_scan` hands on",
    [AllTypesMatch<["initial", "result"]>]> {
  let arguments = (ins ScanToken:$scan, IngotTensor:$initial);
  let extraClassDeclaration = [{
    /// The value for the following step; null while the loop has no end.
    Value next();
  }];
}

def EndScanOp : Ingot_ScanOp<"end_scan", "Ends a loop, and gives each carry its next value",
    [SameVariadicOperandSize]> {
  let arguments = (ins ScanToken:$scan, Variadic<IngotTensor>:$carries,
                       Variadic<IngotTensor>:$nexts);
  let results = (outs ScanToken:$result);
  let assemblyFormat = "$scan `(` $carries `)` `next` `(` $nexts `)` " # types;
}

def StackOp : Ingot_ScanOp<"stack", "A value at all positions, as the rows of one tensor"> {
  let arguments = (ins ScanToken:$end, IngotTensor:$value);
}

def LastOp : Ingot_ScanOp<"last", "What a loop's last step hands on to a carry",
    [AllTypesMatch<["carry", "result"]>]> {
  let arguments = (ins ScanToken:$end, IngotTensor:$carry);
}
