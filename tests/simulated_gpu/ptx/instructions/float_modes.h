// The modifiers that float arithmetic, comparisons and conversions share.
#pragma once

#include "tests/simulated_gpu/ptx/decoder.h"

namespace ingot::sim {

/// Consumes .ftz, .sat and a rounding mode, and wraps the steps of an operation in them.
class FloatModes {
public:
  explicit FloatModes(Decoder& decoder);

  bool roundsToNearest() const;

  /// The statement's operand; under .ftz, with subnormals flushed.
  Register source(size_t index, Type type);
  /// Emits a step that rounds as asked.
  void emit(Handler handler, std::span<const Register> operands);
  /// Applies .ftz and .sat to a result.
  void finish(Register result, Type type);

private:
  Decoder& decoder_;
  bool flush_;
  bool saturate_;
  /// As <cfenv> names it.
  int rounding_;
};

} // namespace ingot::sim
