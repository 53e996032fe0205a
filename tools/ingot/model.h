// The flags that decide what is compiled, and the graphs that they describe.
#pragma once

#include "tools/ingot/flag.h"

#include <ingot/compile.h>
#include <ingot/models/gpt.h>
#include <ingot/program.h>

#include <optional>
#include <string>
#include <vector>

namespace ingot::cli {

struct ModelFlags {
  std::string preset = "gpt-tiny";
  /// KEY=VALUE
  std::vector<std::string> settings;
  std::optional<int64_t> seq;
  std::optional<int64_t> batch;
  std::string dumpIr;
  CompileOptions compileOptions;

  FlagGroup group();
  /// The preset with all overrides.
  models::GptConfig config() const;
  /// `threads` is what a memory budget must cover. `scaleLoss` scales it in any precision.
  CompileOptions options(int threads, bool scaleLoss = false) const;
};

/// Refuses a model that is plainly too large to train here, before time goes into compiling it.
void checkModelFits(const models::GptConfig& config);

/// One AdamW step on "ids" and "labels". Its hyperparameters are for the run to set.
Program compileTraining(const models::GptConfig& config, const CompileOptions& options);

/// "logits" from the "ids" of one sequence.
Program compileSampling(const models::GptConfig& config, const CompileOptions& options);

} // namespace ingot::cli
