// A model's heads: its last linear layers, whose results go on to a loss or an output.
#pragma once

#include "ir/builder.h"

namespace ingot::ir {

bool isContraction(Operation* op);

/// The contractions among `ops`, which must follow their operands, that no other one follows.
llvm::DenseSet<Operation*> headsAmong(ArrayRef<Operation*> ops);

/// The matmuls of an entry point's forward pass that are heads with more classes than inputs, in
/// order. Their logits are larger than what they are made from.
SmallVector<MatmulOp> wideningHeadsOf(mlir::Block& entry);

/// How many classes of zeros the device prefers after those of a head's weight [classes, inputs].
int64_t classPaddingOf(Value weight);
/// A weight or a bias, which may be null, with so many more classes of zeros.
Value withClasses(Builder& b, Value perClass, int64_t padding);

} // namespace ingot::ir
