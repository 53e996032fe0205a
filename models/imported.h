// A `.pt2` archive as the model of a command.
#pragma once

#include <ingot/models/zoo.h>
#include <ingot/options.h>

namespace ingot::models {

/// Whether the flags, or else the weights, choose an imported module. `origin` is the metadata of
/// the weights.
bool choosesArchive(const ModelChoice& choice, const RunOptions& options, const Metadata& origin);

/// Throws an InputError for a flag that only a model of the zoo has a use for.
void checkFlagsOfArchive(const ModelChoice& choice, const RunOptions& options);

/// The choice with the archives that `origin` names, where it names none itself. Throws an
/// InputError for flags that do not fit them.
ModelChoice chooseArchive(ModelChoice choice, const RunOptions& options, const Metadata& origin);

/// The training step of what `chooseArchive` gave.
Program compileArchive(const ModelChoice& choice, CompileOptions options,
                       const Optimizer& optimizer);

/// Writes `options.weights` as a state dict, in the file `output` if that is a .safetensors one,
/// and else in that folder.
void exportArchive(const ModelChoice& choice, const RunOptions& options, const Metadata& origin,
                   const std::filesystem::path& output, DType dtype);

} // namespace ingot::models
