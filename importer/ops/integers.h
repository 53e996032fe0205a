// PyTorch's integers of all widths, held in i32.
#pragma once

#include "importer/calls/call.h"

namespace ingot::importer {

/// `compute` in the type of the call's result. An int64 that would not fit is an error, at once or
/// at run time, which `compute` in f32 detects; narrower integers wrap as they do in PyTorch.
Value computedExactly(const Call& call, const std::function<Value(DType)>& compute);

/// x in the type of the call's result, under the same rules.
Value convertedExactly(const Call& call, const Value& x);

/// `select` of "self", for what only picks elements and takes floats. Integers must be exact in
/// f32.
Results selectedAsFloats(const Call& call, const std::function<Results(const Value&)>& select);

/// Fails at run time, or at once if it is known, unless all of `holds` is true.
Value requiring(const Value& x, const Value& holds, std::string_view message);

} // namespace ingot::importer
