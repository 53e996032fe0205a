// Programs built by hand over toy_kernels.cpp.
#pragma once

#include "runtime/format/format.h"

#include <ingot/program.h>

#include <cstdint>
#include <vector>

namespace ingot::test {

/// Trains "weights" [256], which start at seed + their index, on "ids" and "labels" [2,3]. A
/// weight's gradient is how often its id occurs, and the evaluated loss is the mean label. The
/// step's output "stream" is the random stream that its last micro-batch saw.
format::ProgramT toyTraining();

/// "logits" [1,4,256] from "ids" [1,4]: the next id is likeliest, and each further half as likely.
format::ProgramT toySampling();

/// Has the inputs "x" f32 [4,2], "y" i32 [4], "mask" f32 [4] and "flags" boolean [5000], and
/// predicts "flags" unchanged.
format::ProgramT toyInputs();

format::StateT& stateNamed(format::ProgramT& program, std::string_view name);
std::vector<uint8_t> serialize(const format::ProgramT& program);
inline Program pack(const format::ProgramT& program) { return Program(serialize(program)); }

} // namespace ingot::test
