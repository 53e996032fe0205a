// What a run starts from: a program, and a checkpoint or weights.
#pragma once

#include <ingot/run.h>

namespace ingot {

/// In every checkpoint of a Run: the name of the run's first weights, empty for fresh ones.
inline constexpr const char* kFirstWeightsKey = "started_from";

/// The metadata of the checkpoint's program, with the tokenizer that its run used.
Metadata originOf(const CheckpointInfo& checkpoint);

/// The keys of a program's metadata that do not make it another model.
std::vector<std::string> incidentalKeys(const Metadata& program);

/// The inputs of a compiled program, with the tokenizer that the options, the program and the
/// weights agree on. Throws an InputError if the program cannot train from those weights.
ModelInputs inputsOf(const Program& program, const RunOptions& options, const Metadata& origin);

} // namespace ingot
