#include "models/optimizer_choice.h"

#include "runtime/base/refuse.h"

namespace ingot::models {

namespace {

Optimizer ruleFor(const RunOptions& options) {
  const bool lazy = options.lazyTables;
  const auto momentum = options.hyperparameters.find("momentum");
  const bool hasMomentum = momentum != options.hyperparameters.end();
  if (options.optimizer == OptimizerKind::muon)
    return Muon{.rate = 1e-3, .weightDecay = 0.1, .clip = 1, .beta2 = 0.99, .lazy = lazy};
  if (options.optimizer == OptimizerKind::sgd) {
    if (lazy)
      refuse("--lazy-tables needs --optimizer adamw or muon; SGD without momentum and weight decay "
             "skips the other rows by itself");
    return SGD{.rate = 0.1, .momentum = hasMomentum ? momentum->second : 0, .clip = 1};
  }
  if (hasMomentum)
    refuse("--momentum needs --optimizer sgd or muon; AdamW has --beta1");
  return AdamW{.rate = 1e-3, .beta2 = 0.99, .weightDecay = 0.1, .clip = 1, .lazy = lazy};
}

} // namespace

Optimizer optimizerFor(const RunOptions& options) {
  if (options.average == AverageKind::none)
    return ruleFor(options);
  return averaged(ruleFor(options),
                  options.average == AverageKind::ema ? Averaging() : Averaging{.decay = {}});
}

int tensorsPerWeight(const RunOptions& options) {
  int moments = 2;
  if (options.optimizer != OptimizerKind::adamW)
    moments = options.optimizer == OptimizerKind::muon ? 1 : 0;
  return 2 + moments + (options.average == AverageKind::none ? 0 : 1);
}

} // namespace ingot::models
