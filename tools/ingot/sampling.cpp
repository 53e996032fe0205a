#include "tools/ingot/sampling.h"

#include <fmt/core.h>
#include <ingot/sample.h>

#include <algorithm>
#include <bit>
#include <vector>

namespace ingot::cli {

namespace {

constexpr double kDefaultTemperature = 0.8;
constexpr int64_t kByteValues = 256;

/// Without a prompt, the model starts on a fresh line.
std::vector<int32_t> promptTokens(const std::string& prompt) {
  std::vector<int32_t> tokens;
  for (const char byte : prompt.empty() ? "\n" : prompt)
    tokens.push_back(static_cast<uint8_t>(byte));
  return tokens;
}

/// The bytes of the character that `text` starts with; 0 if it is a control or malformed UTF-8.
size_t printableLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  const size_t length = std::countl_one(lead);
  if (length == 0)
    return (lead >= ' ' && lead <= '~') || lead == '\n' || lead == '\t' ? 1 : 0;
  if (length < 2 || length > 4 || length > text.size())
    return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (std::countl_one(static_cast<uint8_t>(byte)) != 1)
      return 0;
    code = (code << 6U) | (static_cast<uint8_t>(byte) & 0x3fU);
  }
  // Below these a sequence of 2, 3 or 4 bytes is overlong, or one of the C1 controls.
  constexpr uint32_t kLeast[] = {0xa0, 0x800, 0x10000};
  const bool isSurrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= kLeast[length - 2] && code <= 0x10ffff && !isSurrogate ? length : 0;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printableLength(text);
    result += length > 0 ? text.substr(0, length) : "?";
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

} // namespace

FlagGroup SampleFlags::group() {
  return {
      "Sampling",
      {
          {"--sample", "N", "Prints N bytes from the model after training", whole(bytes, 0)},
          {"--prompt", "TEXT", "What the sample starts with (default: a fresh line)", text(prompt)},
          {"--temperature", "X",
           fmt::format("0 takes the likeliest byte (default: {})", kDefaultTemperature),
           real(temperature, 0)},
          {"--top-k", "N", "Draws among the N likeliest bytes (default: all)", whole(topK, 0)},
      }};
}

void SampleFlags::check(int64_t vocabulary) const {
  if (bytes == 0) {
    if (!prompt.empty() || temperature || topK)
      throw InputError("--prompt, --temperature and --top-k need --sample N");
    return;
  }
  if (const int32_t largest = std::ranges::max(promptTokens(prompt)); largest >= vocabulary)
    throw InputError(fmt::format("the prompt holds the byte {}, outside the model's vocabulary of "
                                 "{}; give another --prompt",
                                 largest, vocabulary));
}

std::string sampleText(Trainer& model, const SampleFlags& flags, uint64_t seed) {
  const SampleOptions options = {.tokens = flags.bytes,
                                 .temperature = flags.temperature.value_or(kDefaultTemperature),
                                 .topK = flags.topK.value_or(0),
                                 .vocabulary = kByteValues,
                                 .seed = seed};
  std::string result = flags.prompt;
  for (const int32_t token : sample(model, promptTokens(flags.prompt), options))
    result += static_cast<char>(token);
  return printable(result);
}

} // namespace ingot::cli
