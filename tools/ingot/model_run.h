#pragma once

#include "tools/ingot/model.h"
#include "tools/shared/run.h"

namespace ingot::cli {

/// A run of the model that the flags describe, with its data open.
struct ModelRun {
  /// `check` may refuse the model, before any slow work.
  ModelRun(const ModelFlags& modelFlags, const RunFlags& runFlags,
           const std::function<void(const Model&)>& check = {});

  /// Compiles the model, and says how that went.
  Trainer makeTrainer();

  Run run;
  std::unique_ptr<Model> model;
  CompileOptions options;
};

} // namespace ingot::cli
