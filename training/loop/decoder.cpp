#include "runtime/base/refuse.h"
#include "runtime/format/decoding.h"
#include "runtime/program/feeds.h"
#include "training/trainer/trainer_impl.h"

#include <ingot/decoder.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace ingot {

namespace {

/// Reading the weights takes about as long as computing with them for this many tokens.
constexpr int64_t kTokensPerCall = 12;

/// The two numbers in the name of a function that decodes.
std::optional<std::pair<int64_t, int64_t>> countAndContextOf(std::string_view name) {
  if (!name.starts_with(format::kDecodePrefix))
    return std::nullopt;
  name.remove_prefix(format::kDecodePrefix.size());
  const char* end = std::to_address(name.end());
  int64_t count = 0;
  int64_t context = 0;
  const char* slash = std::from_chars(std::to_address(name.begin()), end, count).ptr;
  if (slash != end)
    std::from_chars(slash + 1, end, context);
  return count > 0 && context >= count ? std::optional(std::pair(count, context)) : std::nullopt;
}

/// A hidden key's weight is zero, but zero times a NaN that was left behind would spoil later
/// texts.
void clearCaches(Trainer::Impl& model) {
  for (const format::State* state : items(model.root().states())) {
    if (text(state->tensor()->name()).starts_with(format::kDecodeCachePrefix))
      model.executor.reset(*state);
  }
  ++model.revision;
}

} // namespace

Decoder::Decoder(Trainer& model) : model_(&model), cached_(1) {
  const Program& program = model.program();
  for (const std::string& function : program.functions()) {
    if (const auto numbers = countAndContextOf(function)) {
      chunks_.push_back({numbers->first, function});
      context_ = numbers->second;
      cached_.resize(findInput(program.inputsOf(function), format::kDecodeTokens).shape.at(0));
    }
  }
  std::ranges::sort(chunks_, {}, &Chunk::count);
  if (!chunks_.empty())
    return;
  const Shape shape = findInput(program.inputs(), "ids").shape;
  if (shape.size() != 2 || shape[0] != 1)
    refuse("without addDecoder, sampling needs the input 'ids' to be [1,seq], not {}",
           toString(shape));
  context_ = shape[1];
}

std::span<const float> Decoder::logits(std::span<const std::vector<int32_t>> texts) {
  if (texts.empty() || texts.size() > cached_.size())
    refuse("the decoder takes 1 to {} texts at a time, not {}", cached_.size(), texts.size());
  for (const std::vector<int32_t>& text : texts) {
    if (text.empty() || std::ssize(text) > context_)
      refuse("the decoder takes texts of 1 to {} tokens, not {}", context_, text.size());
  }
  if (chunks_.empty())
    return predict(texts.front());

  const int64_t& revision = Trainer::Impl::of(*model_).revision;
  if (revision != revision_)
    std::ranges::fill(cached_, std::vector<int32_t>());
  for (size_t row = 0; row < texts.size(); ++row)
    cached_[row].erase(std::ranges::mismatch(cached_[row], texts[row]).in1, cached_[row].end());
  const auto mostRemaining = [&] {
    int64_t most = 0;
    for (size_t row = 0; row < texts.size(); ++row)
      most = std::max(most, std::ssize(texts[row]) - std::ssize(cached_[row]));
    return most;
  };
  do {
    feed(chunkFor(mostRemaining()), texts);
  } while (mostRemaining() > 0);
  revision_ = revision;
  if (std::ranges::any_of(logits_, [](float logit) { return std::isnan(logit); }))
    clearCaches(Trainer::Impl::of(*model_));
  return std::span(logits_).first(logits_.size() / cached_.size() * texts.size());
}

const Decoder::Chunk& Decoder::chunkFor(int64_t remaining) const {
  if (remaining >= chunks_.back().count)
    return chunks_.back();
  return *std::ranges::min_element(chunks_, {}, [&](const Chunk& chunk) {
    const int64_t calls = (std::max<int64_t>(remaining, 1) + chunk.count - 1) / chunk.count;
    return calls * (chunk.count + kTokensPerCall);
  });
}

// Padding follows a row's tokens, where causal attention hides it and later tokens overwrite it.
void Decoder::feed(const Chunk& chunk, std::span<const std::vector<int32_t>> texts) {
  std::vector<int32_t> tokens(cached_.size() * chunk.count);
  std::vector<int32_t> past(cached_.size());
  std::vector<int32_t> last(cached_.size());
  for (size_t row = 0; row < cached_.size(); ++row) {
    std::vector<int32_t>& cached = cached_[row];
    const std::vector<int32_t>& text = row < texts.size() ? texts[row] : cached;
    if (text.empty())
      continue;
    // A row with nothing left takes its last token again, which gives its logits again.
    const int64_t first = std::min(std::ssize(cached), std::ssize(text) - 1);
    const auto fresh =
        std::span(text).subspan(first, std::min(chunk.count, std::ssize(text) - first));
    std::ranges::copy(fresh, &tokens[row * chunk.count]);
    past[row] = static_cast<int32_t>(first);
    last[row] = static_cast<int32_t>(fresh.size() - 1);
  }
  Batch batch = {{format::kDecodeTokens, tokens}};
  for (const TensorInfo& input : model_->program().inputsOf(chunk.function)) {
    if (input.name == format::kDecodePast || input.name == format::kDecodeLast)
      batch.emplace_back(input.name, input.name == format::kDecodePast ? past : last);
  }
  logits_ = std::move(model_->call(chunk.function, batch).at(format::kDecodeLogits));
  for (size_t row = 0; row < texts.size(); ++row) {
    const auto begin = texts[row].begin() + std::ssize(cached_[row]);
    const auto end = texts[row].begin() + past[row] + last[row] + 1;
    cached_[row].insert(cached_[row].end(), begin, end);
    computed_ += end - begin;
  }
}

std::span<const float> Decoder::predict(const std::vector<int32_t>& text) {
  // In a causal model, the padding after the text changes none of the text's logits.
  std::vector<int32_t> ids = text;
  ids.resize(context_);
  Outputs outputs = model_->predict({{"ids", ids}});
  const auto logits = outputs.find("logits");
  if (logits == outputs.end() || logits->second.size() % ids.size() != 0)
    refuse("sampling needs the output 'logits' [1,{},vocab]", ids.size());
  logits_ = std::move(logits->second);
  computed_ += std::ssize(text);
  const size_t vocabulary = logits_.size() / ids.size();
  return std::span(logits_).subspan((text.size() - 1) * vocabulary, vocabulary);
}

} // namespace ingot
