// Finds from a mask's expression, without evaluating it for each score, tiles that it hides whole.
//
// A part of the mask that depends on the queries alone, or on the keys alone, has a least and a
// greatest value in a tile, and those bound the rest: the mask `document[q] == document[k]` cannot
// hold where the two ranges of documents are apart, nor `q - k < window` far from the diagonal.
#pragma once

#include "codegen/kernel/attention_problem.h"
#include "codegen/kernel/kernel.h"

#include <string>

namespace ingot::codegen::cuda {

/// Defines `bool maskMayHold(const Arguments& a, Corner corner)`, in terms of mask_bounds.cu. It
/// is false only for a tile that the mask hides whole, in every head.
std::string maskBounds(const Kernel& kernel, const AttentionProblem& problem);

} // namespace ingot::codegen::cuda
