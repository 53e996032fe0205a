// `ingot tokenize`

#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "runtime/base/warn.h"
#include "tools/ingot/commands.h"
#include "tools/ingot/show_rows.h"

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
  readTokens(data.files, tokenizer, print, data.idBytes, data.tokenizing);
}

} // namespace

void runTokenize(Flags& flags) {
  const DataOptions data = flags.options.dataHere();
  if (data.files.empty() || data.isRandom())
    refuse("--data is missing; name the text to tokenize");
  if (flags.json && flags.output.empty() && !flags.show)
    refuse("--json describes the token file or the rows, so it needs -o or --show");
  if (flags.show && !flags.output.empty())
    refuse("--show prints rows and -o writes a token file; give one of them");
  const MaybeTokenizer chosen = models::tokenizerFor(flags.model, flags.options);
  if (!chosen)
    note("no tokenizer: each byte is a token");
  if (flags.show) {
    showRows(flags, chosen);
    return;
  }
  if (flags.output.empty()) {
    printIds(data, chosen ? &*chosen : nullptr);
    return;
  }
  const TextCounts counts =
      writeTokenFile(data.files, chosen ? &*chosen : nullptr, flags.output, data.tokenizing);
  note("wrote '{}', {} tokens{}", flags.output, counts.tokens,
       counts.documents > 0 ? fmt::format(" in {} documents", counts.documents) : "");
  if (flags.json)
    fmt::print("{}", jsonLine({{"tokens", counts.tokens}, {"documents", counts.documents}}));
}

} // namespace ingot::cli
