// The flags that decide what is compiled, and the graphs that they describe.
#pragma once

#include "tools/ingot/model_choice.h"
#include "tools/ingot/sharding.h"
#include "tools/shared/run_flags.h"

#include <ingot/compile.h>
#include <ingot/program.h>

#include <optional>
#include <string>
#include <vector>

namespace ingot::cli {

struct ModelFlags {
  ModelChoice choice;
  std::optional<DType> precision;
  std::string dumpIr;
  bool noBufferReuse = false;
  CompileOptions compileOptions;
  ShardingFlags sharding;

  FlagGroup group();
  /// With what was not given taken from a run's `origin`: all that decides how it rounds.
  ModelFlags withSettingsOf(const Metadata& origin) const;
  /// For a program that runs here and now.
  CompileOptions options(const StepFlags& step) const;
  /// For a program that is only made, by the command `verb`: it needs no device and no other ranks.
  CompileOptions optionsAhead(const StepFlags& step, std::string_view verb) const;

private:
  CompileOptions optionsFor(const StepFlags& step, const Sharding& layout) const;
};

/// Refuses a model that is plainly too large to train here, or a device that is not there, before
/// time goes into compiling.
void checkModelFits(const Model& model, const CompileOptions& options);

/// One AdamW step, with the model's settings added to the metadata.
Program compileTraining(const Model& model, CompileOptions options);

/// "logits" from the "ids" of one sequence.
Program compileSampling(Model model, const CompileOptions& options);

} // namespace ingot::cli
