// `ingot generate`

#include "tools/ingot/commands.h"
#include "tools/ingot/model.h"
#include "tools/ingot/sampling.h"
#include "tools/shared/json.h"
#include "tools/shared/note.h"

namespace ingot::cli {

namespace {

constexpr int64_t kDefaultTokens = 256;

class Generate final : public Command {
public:
  std::vector<FlagGroup> flags() override {
    const Flag tokens = {"--tokens", "N",
                         fmt::format("The most tokens to draw (default: {})", kDefaultTokens),
                         whole(sample_.tokens, 1)};
    return {jsonFlag(json_),
            sample_.group(tokens),
            {"Run",
             {trainedWeightsFlag(weights_), seedFlag(seed_), threadsFlag(threads_),
              timeoutFlag(timeout_)}},
            model_.group(),
            model_.sharding.group()};
  }

  void run() const override {
    std::string weights;
    std::optional<Program> program;
    std::unique_ptr<Model> model;
    SampleFlags flags = sample_;
    together(
        [&] {
          weights = model_.choice.trainedWeights(weights_);
          if (weights.empty())
            throw InputError("--weights is missing; name a checkpoint, the --out of a run, or a "
                             "Hugging Face folder");
          const Metadata origin = metadataOfWeights(weights);
          model = model_.choice.model(origin);
          model->needText("generate");
          // A run's configuration holds the --seq that it was trained with, which is no limit here.
          if (const auto trained = Model::storedIn(origin);
              !trained || model_.choice.seq != trained->shape().seq)
            flags.context = model_.choice.seq;
          flags.check(*model);
          flags.setWindow(*model);
          program = compileSampling(*model, optionsFor(origin));
        },
        timeout_);
    Trainer sampler(program.value(),
                    {.threads = threads_, .timeoutSeconds = timeout_, .keepOriginals = false});
    sampler.loadWeights(weights);

    const std::string sample = sampleText(sampler, flags, *model, seed_.value_or(0));
    if (!isSpeaker())
      return;
    if (json_)
      printJson({{"sample", sample}});
    else
      fmt::print("{}\n", sample);
  }

private:
  CompileOptions optionsFor(const Metadata& origin) const {
    CompileOptions options = model_.withSettingsOf(origin).options({.threads = threads_});
    // A run's fp32 region may lie in what only training computes.
    if (model_.compileOptions.fp32.empty() && !options.fp32.empty()) {
      options.fp32.clear();
      options.precision = model_.precision.value_or(f32);
    }
    return options;
  }

  ModelFlags model_;
  SampleFlags sample_ = {.tokens = kDefaultTokens};
  std::string weights_;
  std::optional<uint64_t> seed_;
  int threads_ = 0;
  double timeout_ = kDefaultTimeoutSeconds;
  bool json_ = false;
};

} // namespace

std::unique_ptr<Command> generateCommand() { return std::make_unique<Generate>(); }

} // namespace ingot::cli
