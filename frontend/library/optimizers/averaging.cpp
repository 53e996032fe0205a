// An average of the weights is a state of the optimizer, so it is sharded, offloaded, saved and
// skipped as any other.
#include "frontend/library/optimizers/rules.h"

#include <fmt/core.h>
#include <ingot/averages.h>
#include <ingot/error.h>
#include <ingot/functions.h>

namespace ingot {
namespace {

/// An f32 counts the updates, and stops at 2^24.
constexpr int64_t kLatestStart = (1 << 24) - 1;

Tensor averagingRule(const Optimizer& inner, const Averaging& averaging, Update& update) {
  Tensor weight = inner.rule(update);
  const Tensor updates = update.sharedState("average_updates");
  update.assign(updates, updates + 1);
  // The weights that the average holds so far.
  const Tensor held =
      updates - update.hyperparameter("average_start", static_cast<double>(averaging.start));
  const Tensor share = averaging.decay
                           ? 1 - update.hyperparameter("average_decay", *averaging.decay)
                           : 1 / (maximum(held, 0) + 1);
  const Tensor average = update.state(kAverageState);
  update.assign(average, where(held > 0, fma(share, weight - average, average), weight));
  return weight;
}

} // namespace

Optimizer averaged(const Optimizer& optimizer, const Averaging& averaging) {
  checkDecayFactor("the average's decay", averaging.decay.value_or(0));
  if (averaging.start < 0 || averaging.start > kLatestStart)
    throw InputError(fmt::format("an average starts after 0 to {} updates, not {}", kLatestStart,
                                 averaging.start));
  Optimizer result = optimizer;
  if (optimizer.rule)
    result.rule = std::bind_front(averagingRule, optimizer, averaging);
  return result;
}

} // namespace ingot
