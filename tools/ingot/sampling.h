// Text from a model, for `ingot generate` and `ingot train --sample`.
#pragma once

#include "tools/ingot/model_choice.h"
#include "tools/shared/flag.h"

#include <ingot/token_ids.h>
#include <ingot/trainer.h>

#include <optional>
#include <string>

namespace ingot::cli {

struct SampleFlags {
  int64_t tokens = 0;
  std::string prompt;
  std::optional<double> temperature;
  std::optional<int64_t> topK;
  /// The most tokens that the model sees, in place of its whole context.
  std::optional<int64_t> context;

  /// `length` is the command's own flag for `tokens`.
  FlagGroup group(const Flag& length);
  /// Throws an InputError for flags that could not work once the training is done.
  void check(const Model& model) const;
  /// Each token costs a pass over the whole window, so that gets as much of the context as the
  /// sample can reach, whatever the model was trained with.
  void setWindow(Model& model) const;
};

/// The prompt and what the `sampler` of `model` goes on with, made printable.
std::string sampleText(Trainer& sampler, const SampleFlags& flags, const Model& model,
                       uint64_t seed);

} // namespace ingot::cli
