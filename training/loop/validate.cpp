#include "training/loop/validate.h"

#include "runtime/base/refuse.h"
#include "training/data/evaluation_epoch.h"
#include "training/trainer/data_ranks.h"
#include "training/trainer/trainer_impl.h"

#include <cmath>
#include <deque>
#include <limits>

namespace ingot {

namespace {

/// A pipeline takes this many micro-batches for each stage at a time, so that it is seldom idle.
constexpr int64_t kMicroBatchesPerStage = 16;

/// Evaluates a rank's micro-batches of an epoch in their order.
class Evaluator {
public:
  Evaluator(const EvaluationEpoch& epoch, Trainer::Impl& trainer, int entry)
      : epoch_(epoch), trainer_(trainer), entry_(entry),
        count_((epoch.size() + trainer.dataRanks() - 1) / trainer.dataRanks()) {
    const int64_t stages = trainer.root().stages();
    buffers_.resize(std::min(count_, stages == 1 ? 1 : stages * kMicroBatchesPerStage));
  }

  DataRanks::Tally next() {
    if (tallies_.empty())
      evaluateMore();
    const DataRanks::Tally tally = tallies_.front();
    tallies_.pop_front();
    return tally;
  }

private:
  void evaluateMore() {
    const int64_t first = read_;
    std::vector<Batch> batches;
    for (BatchBuffer& buffer :
         std::span(buffers_).first(std::min(count_ - first, std::ssize(buffers_)))) {
      // A rank with no micro-batch left repeats the last one, since the other ranks need its shards
      // of the weights.
      const int64_t index = std::min(trainer_.ownDraw(read_++), epoch_.size() - 1);
      int64_t& tokens = tallies_.emplace_back().tokens;
      batches.push_back(
          trainer_.readFor(entry_, buffer, [&] { tokens = epoch_.read(index, buffer); }));
    }
    for (auto tally = tallies_.begin();
         const Evaluation& own : trainer_.evaluate(entry_, batches, first))
      (tally++)->evaluation = own;
  }

  const EvaluationEpoch& epoch_;
  Trainer::Impl& trainer_;
  int entry_;
  int64_t count_;
  int64_t read_ = 0;
  std::vector<BatchBuffer> buffers_;
  std::deque<DataRanks::Tally> tallies_;
};

/// Nothing if the pass is padded and the loss turns out not to count its targets, as a plain mean:
/// padding would then dilute it.
std::optional<Validation> validateOn(const EvaluationEpoch& pass, Trainer& trainer,
                                     const ValidateOptions& options) {
  const int64_t batches = pass.size();

  Validation validation = {.step = trainer.stepsRun()};
  double total = 0;
  double targets = 0;
  double tokensRead = 0;
  double labels = 0;
  double hits = 0;
  DataRanks ranks(trainer);
  Trainer::Impl& runner = Trainer::Impl::of(trainer);
  Evaluator evaluator(pass, runner, evaluationEntry(runner.root(), options.step));
  for (int64_t first = 0; first < batches; first += ranks.size()) {
    const std::span<const DataRanks::Tally> all = ranks.gather(evaluator.next());
    if (first == 0 && pass.isPadded() && all[0].evaluation.count == 1)
      return std::nullopt;
    for (int64_t i = 0; i < ranks.size() && first + i < batches; ++i) {
      const auto& [tokens, evaluation] = all[i];
      const double weight = pass.weight(first + i);
      tokensRead += weight * static_cast<double>(tokens);
      total += weight * evaluation.loss * evaluation.count;
      targets += weight * evaluation.count;
      labels += weight * evaluation.labels;
      hits += weight * evaluation.hits;
      if (options.onBatch)
        options.onBatch(first + i + 1, batches);
    }
  }
  validation.tokens = std::llround(tokensRead);
  validation.loss = targets == 0 ? 0 : total / targets;
  if (labels > 0)
    validation.accuracy = hits / labels;
  return validation;
}

} // namespace

void checkEnds(const Data& data) {
  if (data.size() == std::numeric_limits<int64_t>::max())
    refuse("data that never ends cannot be evaluated whole");
}

Validation validate(Trainer& trainer, const Data& data, const ValidateOptions& options) {
  Trainer::Impl::of(trainer).needEvaluation("evaluate");
  return validateAnyhow(trainer, data, options);
}

Validation validateAnyhow(Trainer& trainer, const Data& data, const ValidateOptions& options) {
  if (options.batches < 0)
    refuse("cannot evaluate {} micro-batches", options.batches);
  if (options.batches == 0)
    checkEnds(data);
  std::optional<Validation> validation;
  for (bool takesPadding = true; !validation; takesPadding = false)
    validation = validateOn(EvaluationEpoch(data, options.batches, takesPadding), trainer, options);
  return *validation;
}

} // namespace ingot
