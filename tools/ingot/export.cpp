// `ingot export`

#include "runtime/base/json.h"
#include "runtime/base/output.h"
#include "tools/ingot/commands.h"
#include "tools/ingot/model_choice.h"
#include "tools/shared/note.h"
#include "tools/shared/run_folder.h"

#include <ingot/pretrained.h>
#include <ingot/token_ids.h>

#include <array>

namespace ingot::cli {

namespace {

/// A tokenizer.json whose ids are the bytes. The format spells a byte that does not print as the
/// next unused character from U+0100 on.
std::string tokenizerOfBytes() {
  JsonOutput vocabulary;
  int standIn = kByteValues;
  for (int byte = 0; byte < kByteValues; ++byte) {
    const bool prints = (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad);
    const std::string character =
        parseJson(fmt::format(R"("\u{:04x}")", prints ? byte : standIn++));
    vocabulary[character] = byte;
  }
  const JsonOutput byteLevel = {{"type", "ByteLevel"},
                                {"add_prefix_space", false},
                                {"trim_offsets", true},
                                {"use_regex", false}};
  return jsonLine(
      {{"version", "1.0"},
       {"added_tokens", JsonOutput::array()},
       {"pre_tokenizer", byteLevel},
       {"decoder", byteLevel},
       {"model", {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", JsonOutput::array()}}}});
}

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
            {"Model", choice_.flags()}};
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
    if (choice_.name.empty() && !storedModel(origin))
      throw InputError(fmt::format("'{}' does not say what model it is of; add --model", weights));
    const std::unique_ptr<Model> model = choice_.model(origin);
    model->needText("export");

    Pretrained exported = model->pretrained();
    const bool readsBytes =
        !model->tokenizer && model->tokenizerFault.empty() && model->vocabulary() == kByteValues;
    if (readsBytes)
      exported.files["tokenizer.json"] = tokenizerOfBytes();
    exportPretrained(exported, weights, folder_,
                     {.dtype = dtype_,
                      .tokenizer = model->tokenizer,
                      .loraAlpha = model->lora ? model->lora->alpha : std::nullopt});
    note("wrote '{}'{}{}", folder_, model->lora ? ", with the adapters merged" : "",
         model->tokenizer || exported.hasTokenizer()
             ? ""
             : "; it has no tokenizer, since the weights came without one");
  }

  ModelChoice choice_;
  std::string weights_;
  std::string folder_;
  DType dtype_ = f32;
};

} // namespace

std::unique_ptr<Command> exportCommand() { return std::make_unique<Export>(); }

} // namespace ingot::cli
