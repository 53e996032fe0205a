// Text from a model of the zoo, for `ingot generate` and `ingot train --sample`.
#pragma once

#include <ingot/models/zoo.h>
#include <ingot/options.h>

namespace ingot::models {

/// Throws an InputError unless the model can continue the prompt. `context` is the most tokens that
/// the model may see; default: its whole context.
void checkSampling(const ZooModel& model, const RunOptions& options,
                   std::optional<int64_t> context = {});

/// A program that decodes one sequence.
Program compileSampling(ZooModel model, const RunOptions& options, const CompileOptions& compile,
                        std::optional<int64_t> context = {});

/// The prompt and its continuation, by a trainer of that program.
std::string sampleText(Trainer& sampler, const ZooModel& model, const RunOptions& options);

} // namespace ingot::models
