// `ingot tokenize`

#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "runtime/base/warn.h"
#include "tools/ingot/commands.h"

#include <fmt/format.h>
#include <ingot/models/commands.h>
#include <ingot/token_file.h>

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

} // namespace

void runTokenize(Flags& flags) {
  const DataOptions& data = flags.options.data;
  if (data.files.empty() || data.isRandom())
    refuse("--data is missing; name the text to tokenize");
  if (flags.json && flags.output.empty())
    refuse("--json describes the token file, so it needs -o");
  const MaybeTokenizer chosen = models::tokenizerFor(flags.model, flags.options);
  if (!chosen)
    note("no tokenizer: each byte is a token");
  if (flags.output.empty()) {
    printIds(data, chosen ? &*chosen : nullptr);
    return;
  }
  const TextCounts counts = writeTokenFile(data.files, chosen ? &*chosen : nullptr, flags.output);
  note("wrote '{}', {} tokens{}", flags.output, counts.tokens,
       counts.documents > 0 ? fmt::format(" in {} documents", counts.documents) : "");
  if (flags.json)
    fmt::print("{}", jsonLine({{"tokens", counts.tokens}, {"documents", counts.documents}}));
}

} // namespace ingot::cli
