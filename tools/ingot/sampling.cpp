#include "tools/ingot/sampling.h"

#include "tools/cli/printable.h"

#include <fmt/core.h>
#include <ingot/sample.h>

#include <algorithm>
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

} // namespace

FlagGroup SampleFlags::group(const Flag& length) {
  return {
      "Sampling",
      {
          length,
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
