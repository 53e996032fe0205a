// Text from a model, for `ingot generate` and `ingot train --sample`.
#pragma once

#include "tools/cli/flag.h"

#include <ingot/trainer.h>

#include <optional>
#include <string>

namespace ingot::cli {

struct SampleFlags {
  int64_t bytes = 0;
  std::string prompt;
  std::optional<double> temperature;
  std::optional<int64_t> topK;

  /// `length` is the command's own flag for `bytes`.
  FlagGroup group(const Flag& length);
  /// Throws an InputError for flags that could not work once the training is done.
  void check(int64_t vocabulary) const;
};

/// The prompt and what `model` goes on with, made printable.
std::string sampleText(Trainer& model, const SampleFlags& flags, uint64_t seed);

} // namespace ingot::cli
