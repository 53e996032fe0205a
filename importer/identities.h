// An archive does not say which of a module's tensors were one and the same.
#pragma once

#include "importer/calls/context.h"

namespace ingot::importer {

/// Of inputs that were one tensor in the example, an export reads only the last. That is right
/// while they stay equal, which this adds to the context's assertions.
void checkMergedInputs(Context& context, const ExportedProgram& program,
                       const std::vector<TensorInfo>& inputs,
                       const std::map<std::string, Value>& values);

/// A parameter that `forward` finds in a plain list becomes a constant, with no gradient and no
/// name. Throws an InputError for such a constant that equals a parameter.
void refuseCopiedParameters(const pt2::Archive& archive, const ExportedProgram& program);

} // namespace ingot::importer
