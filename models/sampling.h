// Text from a model of the zoo, for `ingot generate`, `ingot chat` and `ingot train --sample`.
#pragma once

#include <ingot/chat.h>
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

/// The same for a chat of many turns. Throws an InputError unless the model has a chat template.
Program compileChat(const ZooModel& model, const CompileOptions& compile,
                    std::optional<int64_t> context);

/// A chat that holds the system message of the options, if any.
Chat startChat(Decoder& decoder, const ZooModel& model, const RunOptions& options);

/// The prompt and its continuation, or a chat's reply, by a trainer of such a program.
std::string sampleText(Trainer& sampler, const ZooModel& model, const RunOptions& options);

} // namespace ingot::models
