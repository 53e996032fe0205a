// `ingot eval`

#include "tools/ingot/commands.h"
#include "tools/ingot/model.h"
#include "tools/shared/json.h"
#include "tools/shared/note.h"
#include "tools/shared/progress.h"
#include "tools/shared/run.h"

#include <fmt/format.h>

#include <cmath>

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
            {"Run",
             {trainedWeightsFlag(weights_), dataFlag(data_), tokenDtypeFlag(data_.idBytes), batches,
              seedFlag(seed_), threadsFlag(threads_), timeoutFlag(timeout_)}}};
  }

  void run() const override {
    std::unique_ptr<Data> data;
    std::optional<Program> program;
    std::string weights;
    std::optional<int64_t> window;
    together(
        [&] {
          weights = model_.choice.trainedWeights(weights_);
          const Metadata origin = metadataOfWeights(weights);
          const std::unique_ptr<Model> model = model_.choice.model(origin);
          window = chooseWindow(*model);
          const CompileOptions options =
              model_.withSettingsOf(origin).options({.threads = threads_});
          checkModelFits(*model, options);
          model->packsDocuments |= model->isLanguageModel() && data_.holdsDocuments();
          data = open(model->inputs());
          checkLearntIds(origin, *data);
          // The training program, so that the loss has the bits of a validation in `ingot train`.
          program = compileTraining(*model, options);
        },
        timeout_);
    Trainer trainer(program.value(), {.seed = seed_.value_or(0),
                                      .threads = threads_,
                                      .timeoutSeconds = timeout_,
                                      .keepOriginals = false});
    if (weights.empty())
      note("evaluating the initial weights of seed {}; --weights names others", trainer.seed());
    else
      trainer.loadWeights(weights);

    const Validation result = evaluate(trainer, *data);
    if (isSpeaker())
      print(result, unitOf(*program), window);
    if (!std::isfinite(result.loss))
      throw Error("the loss is not finite; try --precision f32, or an earlier checkpoint");
  }

private:
  /// The model's whole context, whatever it was trained on, so that a run compares with its base.
  std::optional<int64_t> chooseWindow(Model& model) const {
    if (!model.isLanguageModel())
      return std::nullopt;
    if (!model_.choice.seq) {
      const TokenShape trained = model.shape();
      model.window.reset();
      if (!model_.choice.batch)
        model.set("batch", fmt::to_string(std::max<int64_t>(
                               trained.batch * trained.seq / model.shape().seq, 1)));
    }
    return model.shape().seq;
  }

  void print(const Validation& result, std::string_view unit, std::optional<int64_t> window) const {
    if (!json_) {
      fmt::print("loss {:.4f} on {} {}{}\n", result.loss, result.tokens, unit,
                 window ? fmt::format(", in windows of {}", *window) : "");
      return;
    }
    JsonOutput object = {{"loss", result.loss}, {"tokens", result.tokens}};
    if (window)
      object["seq"] = *window;
    printJson(object);
  }

  std::unique_ptr<Data> open(const ModelInputs& inputs) const {
    if (!data_.isRandom())
      return openInOrder(data_.files, inputs, data_.idBytes);
    if (batches_ == 0)
      throw InputError("random data never ends; say how much to evaluate with --eval-batches");
    return randomData(inputs, seed_.value_or(0));
  }

  Validation evaluate(Trainer& trainer, const Data& data) const {
    Progress progress(/*steps=*/0);
    const auto onBatch = [&](int64_t done, int64_t total) { progress.showEvaluating(done, total); };
    const Validation result = validate(trainer, data, {.batches = batches_, .onBatch = onBatch});
    progress.show(result);
    return result;
  }

  ModelFlags model_;
  DataOptions data_;
  int64_t batches_ = 0;
  std::string weights_;
  std::optional<uint64_t> seed_;
  double timeout_ = kDefaultTimeoutSeconds;
  int threads_ = 0;
  bool json_ = false;
};

} // namespace

std::unique_ptr<Command> evalCommand() { return std::make_unique<Eval>(); }

} // namespace ingot::cli
