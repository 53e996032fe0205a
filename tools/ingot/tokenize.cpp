// `ingot tokenize`

#include "tools/ingot/commands.h"
#include "tools/ingot/model_choice.h"
#include "tools/shared/json.h"
#include "tools/shared/note.h"
#include "tools/shared/outputs.h"
#include "tools/shared/run_flags.h"

#include <fmt/format.h>
#include <ingot/token_file.h>
#include <ingot/token_ids.h>

namespace ingot::cli {

namespace {

/// A line for each file or document.
void printIds(const DataOptions& data, const Tokenizer* tokenizer) {
  const char* separator = "";
  const auto print = [&](std::span<const int32_t> ids, bool ends) {
    if (!ids.empty())
      fmt::print("{}{}", std::exchange(separator, " "), fmt::join(ids, " "));
    if (ends) {
      fmt::print("\n");
      separator = "";
    }
  };
  readTokens(data.files, tokenizer, print, data.idBytes);
}

class Tokenize final : public Command {
public:
  std::vector<FlagGroup> flags() override {
    Flag files = dataFlag(data_);
    files.placeholder = "FILE";
    files.help = "Text or JSON: files or folders";
    return {{"Options",
             {files,
              tokenDtypeFlag(data_.idBytes),
              outputFlag({"-o", "FILE.bin", "Writes a token file, instead of printing the ids",
                          text(output_)},
                         output_, kTokenFileOutput),
              tokenizerFlag(tokenizer_),
              {"--model", "DIR", "Takes the tokenizer of a model's folder", text(model_)},
              {"--weights", "PATH", "Takes the tokenizer of a checkpoint", text(weights_)}}},
            jsonFlag(json_)};
  }

  void run() const override {
    if (data_.files.empty() || data_.isRandom())
      throw InputError("--data is missing; name the text to tokenize");
    if (json_ && output_.empty())
      throw InputError("--json describes the token file, so it needs -o");
    const MaybeTokenizer chosen = tokenizer();
    if (!chosen)
      note("no tokenizer: each byte is a token");
    if (output_.empty()) {
      printIds(data_, chosen ? &*chosen : nullptr);
      return;
    }
    const TextCounts counts = writeTokenFile(data_.files, chosen ? &*chosen : nullptr, output_);
    note("wrote '{}', {} tokens{}", output_, counts.tokens,
         counts.documents > 0 ? fmt::format(" in {} documents", counts.documents) : "");
    if (json_)
      printJson({{"tokens", counts.tokens}, {"documents", counts.documents}});
  }

private:
  MaybeTokenizer tokenizer() const {
    MaybeTokenizer chosen = loadTokenizer(tokenizer_);
    if (!chosen && !model_.empty())
      chosen = isFolder(model_) ? Tokenizer::load(model_) : ModelChoice{model_}.model()->tokenizer;
    const Metadata origin = metadataOfWeights(weights_);
    chosen = reconcile(chosen, Tokenizer::storedIn(origin), "the checkpoint");
    if (!chosen)
      checkReadable(data_.files, tokenizerFaultIn(origin));
    return chosen;
  }

  static bool isFolder(const std::string& path) {
    std::error_code unreadable;
    return std::filesystem::is_directory(path, unreadable);
  }

  DataOptions data_;
  std::string output_;
  std::string tokenizer_;
  std::string model_;
  std::string weights_;
  bool json_ = false;
};

} // namespace

std::unique_ptr<Command> tokenizeCommand() { return std::make_unique<Tokenize>(); }

} // namespace ingot::cli
