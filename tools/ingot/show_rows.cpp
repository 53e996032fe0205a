#include "tools/ingot/show_rows.h"

#include "runtime/base/json.h"
#include "runtime/base/unicode.h"
#include "runtime/base/warn.h"

#include <fmt/format.h>
#include <ingot/models/commands.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace ingot::cli {

namespace {

using Ids = std::span<const int32_t>;

struct Marks {
  std::string_view open;
  std::string_view close;
};

constexpr Marks kBrackets = {"⟦", "⟧"};
constexpr Marks kGreenBrackets = {"\x1b[32m⟦", "⟧\x1b[0m"};

Ids inputOf(const Batch& batch, std::string_view name) {
  const auto bytes = std::ranges::find(batch, name, &Feed::name)->bytes;
  return {reinterpret_cast<const int32_t*>(bytes.data()), bytes.size() / sizeof(int32_t)};
}

bool isLearnt(int32_t label) { return label >= 0; }

/// A token is marked if it is the label of the place before. The last label is no input.
std::string spell(Ids ids, Ids labels, const Tokenizer& tokenizer, const Marks& marks) {
  std::vector<int32_t> tokens(ids.begin(), ids.end());
  if (isLearnt(labels.back()))
    tokens.push_back(labels.back());
  const auto isMarked = [&](size_t at) { return at > 0 && isLearnt(labels[at - 1]); };
  std::string text;
  for (size_t begin = 0, end = 0; begin < tokens.size(); begin = end) {
    while (end < tokens.size() && isMarked(end) == isMarked(begin))
      ++end;
    const std::string run = printable(tokenizer.decode(Ids(tokens).subspan(begin, end - begin)));
    text += isMarked(begin) ? fmt::format("{}{}{}", marks.open, run, marks.close) : run;
  }
  return text;
}

void printRow(int64_t row, const Batch& batch, const Tokenizer& tokenizer, const Marks& marks) {
  const Ids ids = inputOf(batch, "ids");
  const Ids labels = inputOf(batch, "labels");
  const Ids documents = inputOf(batch, "documents");
  for (size_t begin = 0, end = 0; begin < ids.size(); begin = end) {
    end = std::ranges::upper_bound(documents, documents[begin]) - documents.begin();
    const size_t places = end - begin;
    const Ids own = labels.subspan(begin, places);
    const int64_t learnt = std::ranges::count_if(own, isLearnt);
    if (learnt == 0 && begin > 0 && end == ids.size())
      fmt::print("--- row {}: {} places of padding\n", row, places);
    else
      fmt::print("--- row {}, document {}: {} places, {} learnt\n{}\n", row, documents[begin] + 1,
                 places, learnt, spell(ids.subspan(begin, places), own, tokenizer, marks));
  }
}

} // namespace

void showRows(const Flags& flags, const MaybeTokenizer& tokenizer) {
  const Tokenizer speller = tokenizer ? *tokenizer : Tokenizer::bytes();
  const ModelInputs inputs = ModelInputs::of(
      {models::rowShapeFor(flags.model, flags.options), speller.vocabulary(), tokenizer});
  DataOptions options = flags.options.dataHere();
  options.epochs = 1;
  const std::unique_ptr<Data> rows =
      flags.options.has("--seed") || options.valFraction || !options.weights.empty()
          ? openData(options, inputs, flags.options.trainer.seed).training
          : openInOrder(options, inputs);
  const bool hasColour = isatty(STDOUT_FILENO) != 0 && !std::getenv("NO_COLOR");
  if (!flags.json)
    note("what is learnt stands between {} and {}", kBrackets.open, kBrackets.close);
  int64_t row = 0;
  for (const Batch& batch : *rows) {
    if (!flags.json) {
      printRow(++row, batch, speller, hasColour ? kGreenBrackets : kBrackets);
      continue;
    }
    JsonOutput line;
    for (const Feed& input : batch)
      line[input.name] = inputOf(batch, input.name);
    fmt::print("{}", jsonLine(line));
  }
}

} // namespace ingot::cli
