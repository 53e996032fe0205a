// Which ops treat each row by itself. A tensor "has R rows" if R divides the size of its axis 0,
// and a row is then one of R equal, consecutive parts of its elements.
#pragma once

#include "ir/ops.h"

#include <llvm/ADT/SmallBitVector.h>

namespace ingot::ir {

inline bool hasRows(Value value, int64_t rows) {
  return rankOf(value) > 0 && shapeOf(value)[0] % rows == 0;
}

/// The shape of a value of `rows` rows, once it has `wanted` such rows.
Dims withRows(Value value, int64_t rows, int64_t wanted);

/// The operands of which each row of the op's results needs only the same row, whatever that row's
/// position. It needs the other operands whole. Nothing if the op mixes rows.
std::optional<llvm::SmallBitVector> rowOperandsOf(Operation* op, int64_t rows);

/// The operand of a broadcast along axis 0, or else null.
Value repeatedRowOf(Value value);

} // namespace ingot::ir
