// Runs a trainer on its averaged weights.

#include "runtime/base/refuse.h"
#include "runtime/program/reader.h"
#include "training/trainer/trainer_impl.h"

#include <ingot/averages.h>

namespace ingot {

namespace {

/// Parameters with their averages.
using Pairs = std::vector<std::pair<const format::State*, const format::State*>>;

/// Before a step's first update, its weights are their own average.
Pairs averagesOf(const Trainer::Impl& trainer) {
  std::map<std::string_view, const format::State*> averages;
  bool keepsAny = false;
  for (const Trainer::Impl::Step& step : trainer.steps) {
    const bool hasUpdated = trainer.report<int32_t>(step, format::Purpose::Updates) > 0;
    for (const format::NamedState* gradient : items(step.description.gradients())) {
      const std::string_view path = text(gradient->name());
      const format::State* average =
          findState(trainer.root(), nameOfAverage(text(step.description.name()), path));
      keepsAny |= average != nullptr;
      if (average && hasUpdated)
        averages.emplace(path, average);
    }
  }
  if (!keepsAny)
    refuse("the program keeps no averaged weights; train with averaged(optimizer), or --average");
  Pairs pairs;
  for (const auto& [path, average] : averages)
    pairs.emplace_back(&trainer.visibleState(path), average);
  return pairs;
}

void exchange(Trainer::Impl& trainer, const Pairs& pairs) {
  for (const auto& [parameter, average] : pairs) {
    const std::vector<float> weights = trainer.executor.whole(*parameter).readAll();
    trainer.executor.copy(*parameter, trainer.executor.whole(*average));
    trainer.executor.write(*average, weights);
  }
  trainer.isAveraged = !trainer.isAveraged;
  ++trainer.revision;
}

} // namespace

void Trainer::Impl::needOwnWeights(std::string_view action) const {
  if (isAveraged)
    refuse("cannot {} inside Trainer::withAveragedWeights", action);
}

void Trainer::withAveragedWeights(const std::function<void()>& body) {
  if (impl_->isAveraged)
    return body();
  const Pairs pairs = averagesOf(*impl_);
  exchange(*impl_, pairs);
  try {
    body();
  } catch (...) {
    exchange(*impl_, pairs);
    throw;
  }
  exchange(*impl_, pairs);
}

} // namespace ingot
