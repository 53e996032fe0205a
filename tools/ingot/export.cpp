// `ingot export`

#include "runtime/base/output.h"
#include "tools/ingot/commands.h"
#include "tools/ingot/model_choice.h"
#include "tools/shared/note.h"
#include "tools/shared/run_folder.h"

#include <array>

namespace ingot::cli {

namespace {

class Export final : public Command {
public:
  std::vector<FlagGroup> flags() override {
    const auto setPrecision = [this](const std::string& name) {
      dtype_ = std::array{f32, bf16, f16}[parseChoice(name, {"f32", "bf16", "f16"})];
    };
    Flag precision = {"--precision", "f32|bf16|f16", "Of the weights (default: f32)", setPrecision};
    // In a run's file it is how the run computed, on weights in f32.
    precision.ignoredBeside = "--out";
    return {{"Options",
             {{"-o",
               "DIR",
               "A new or an empty folder",
               text(folder_),
               Arity::one,
               {&folder_, checkEmptyFolder, /*isFolder=*/true}},
              trainedWeightsFlag(weights_),
              precision}},
            {"Model", modelFlags(choice_)}};
  }

  void run() const override {
    if (folder_.empty())
      throw InputError("-o is missing; name the folder to write, such as -o my-model");
    if (isSpeaker())
      write();
  }

private:
  void write() const {
    const std::string weights = choice_.trainedWeights(weights_);
    if (weights.empty())
      throw InputError("--weights is missing; name a checkpoint, or the --out of a run");
    const Metadata origin = metadataOfWeights(weights);
    checkNotDiverged(weights);
    if (choice_.name.empty() && !Model::storedIn(origin))
      throw InputError(fmt::format("'{}' does not say what model it is of; add --model", weights));
    const std::unique_ptr<Model> model = choice_.model(origin);
    const bool hasTokenizer = model->exportTo(folder_, weights, dtype_);
    note("wrote '{}'{}{}", folder_, model->lora ? ", with the adapters merged" : "",
         hasTokenizer ? "" : "; it has no tokenizer, since the weights came without one");
  }

  ModelChoice choice_;
  std::string weights_;
  std::string folder_;
  DType dtype_ = f32;
};

} // namespace

std::unique_ptr<Command> exportCommand() { return std::make_unique<Export>(); }

} // namespace ingot::cli
