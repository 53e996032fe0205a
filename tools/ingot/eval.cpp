// `ingot eval`

#include "tools/cli/json.h"
#include "tools/cli/progress.h"
#include "tools/cli/run.h"
#include "tools/ingot/commands.h"
#include "tools/ingot/model.h"

#include <fmt/core.h>

#include <cstdio>

namespace ingot::cli {

namespace {

class Eval final : public Command {
public:
  std::vector<FlagGroup> flags() override {
    const Flag batches = {"--eval-batches", "N", "Evaluates only the first N micro-batches",
                          whole(batches_, 0)};
    return {jsonFlag(json_),
            model_.group(),
            model_.sharding.group(),
            {"Run", {data_.flag(), batches, seedFlag(seed_), threadsFlag(threads_)}}};
  }

  void run() const override {
    const std::unique_ptr<Model> model = model_.model();
    const CompileOptions options = model_.options({.threads = threads_});
    checkModelFits(*model, options);
    const std::unique_ptr<Data> data = openData(*model);
    // The training program, so that the loss has the bits of a validation in `ingot train`.
    Trainer trainer(compileTraining(*model, options), {.seed = seed_, .threads = threads_});
    fmt::print(stderr,
               "evaluating the initial weights of seed {}: this release has no checkpoints\n",
               seed_);

    const Validation result = evaluate(trainer, *data);
    if (json_)
      JsonObject().number("loss", result.loss).number("tokens", result.tokens).print();
    else
      fmt::print("loss {:.4f} on {} tokens\n", result.loss, result.tokens);
  }

private:
  std::unique_ptr<Data> openData(const Model& model) const {
    const TokenShape shape = model.shape();
    if (!data_.isRandom())
      return std::make_unique<TextData>(
          TextData(data_.files, shape, {.vocabulary = model.vocabulary()}).inOrder());
    if (batches_ == 0)
      throw InputError("random tokens never end; say how many to evaluate with --eval-batches");
    return std::make_unique<RandomTokens>(shape, model.vocabulary(), seed_);
  }

  Validation evaluate(Trainer& trainer, const Data& data) const {
    Progress progress(/*steps=*/0);
    const auto onBatch = [&](int64_t done, int64_t total) { progress.showEvaluating(done, total); };
    const Validation result = validate(trainer, data, {.batches = batches_, .onBatch = onBatch});
    progress.show(result);
    return result;
  }

  ModelFlags model_;
  DataSource data_;
  int64_t batches_ = 0;
  uint64_t seed_ = 0;
  int threads_ = 0;
  bool json_ = false;
};

} // namespace

std::unique_ptr<Command> evalCommand() { return std::make_unique<Eval>(); }

} // namespace ingot::cli
