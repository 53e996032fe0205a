#include "runtime/base/random.h"
#include "runtime/base/refuse.h"

#include <ingot/inspect.h>
#include <ingot/tensor_data.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

namespace ingot {

namespace {

constexpr std::string_view kRangePrefix = "range.";
constexpr InputRange kDefaultReals = {-1, 1};

/// "LOW HIGH"
InputRange parseRange(std::string_view key, std::string_view text) {
  const size_t space = std::min(text.find(' '), text.size());
  const auto number = [&](std::string_view word) {
    double value = 0;
    const auto [stop, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    if (error != std::errc() || stop != word.data() + word.size())
      refuse("the metadata '{}' must be two numbers, but is '{}'", key, text);
    return value;
  };
  return {number(text.substr(0, space)), number(text.substr(std::min(space + 1, text.size())))};
}

void checkRange(const TensorInfo& input, InputRange range) {
  const auto isBound = [&](double x) {
    return input.dtype == f32 ? std::abs(x) <= std::numeric_limits<float>::max()
                              : x == std::floor(x) && std::abs(x) <= 0x1p31;
  };
  if (!isBound(range.low) || !isBound(range.high) || range.low >= range.high)
    refuse("cannot draw the {} input '{}' from [{}, {})", toString(input.dtype), input.name,
           range.low, range.high);
}

void drawReals(std::span<float> values, InputRange range, const RandomStream& random) {
  const auto largest = std::nextafter(static_cast<float>(range.high), -HUGE_VALF);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = std::min(
        static_cast<float>(range.low + ((range.high - range.low) * random.uniform(i))), largest);
}

template <class Integer>
void drawIntegers(std::span<Integer> values, InputRange range, const RandomStream& random) {
  const auto low = static_cast<int64_t>(range.low);
  const int64_t count = static_cast<int64_t>(range.high) - low;
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<Integer>(low + random.below(count, i));
}

} // namespace

void storeRanges(const InputRanges& ranges, Metadata& metadata) {
  for (const auto& [input, range] : ranges)
    metadata[std::string(kRangePrefix) + input] = fmt::format("{} {}", range.low, range.high);
}

InputRanges rangesOf(const Program& program) {
  InputRanges ranges;
  for (const auto& [input, limit] : inspect(program).indexLimits)
    ranges[input] = {0, std::min(static_cast<double>(limit), 0x1p31)};
  for (const auto& [key, text] : program.metadata()) {
    if (key.starts_with(kRangePrefix))
      ranges[key.substr(kRangePrefix.size())] = parseRange(key, text);
  }
  return ranges;
}

RandomData::RandomData(std::vector<TensorInfo> inputs, InputRanges ranges, uint64_t seed)
    : inputs_(std::move(inputs)), ranges_(std::move(ranges)), seed_(seed) {
  // The order in which the inputs were declared must not change the data.
  std::ranges::sort(inputs_, {}, &TensorInfo::name);
  for (const TensorInfo& input : inputs_) {
    if (input.dtype == boolean)
      ranges_[input.name] = {0, 2};
    if (input.dtype == i32 && !ranges_.contains(input.name))
      refuse("nothing says what the i32 input '{}' may hold; give its range to `storeRanges`",
             input.name);
    checkRange(input, ranges_.emplace(input.name, kDefaultReals).first->second);
  }
}

RandomData::RandomData(const Program& program, uint64_t seed)
    : RandomData(program.inputs(), rangesOf(program), seed) {}

int64_t RandomData::size() const { return std::numeric_limits<int64_t>::max(); }

int64_t RandomData::read(int64_t index, BatchBuffer& buffer) const {
  buffer.clear();
  int64_t samples = 0;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const auto& [name, dtype, shape] = inputs_[i];
    const RandomStream random = RandomStream(seed_).fork(index).fork(i);
    const size_t count = elementCount(shape);
    if (dtype == i32)
      drawIntegers(buffer.add<int32_t>(name, count), ranges_.at(name), random);
    else if (dtype == boolean)
      drawIntegers(buffer.add<uint8_t>(name, count), ranges_.at(name), random);
    else if (name == kSampleWeights)
      std::ranges::fill(buffer.add<float>(name, count), 1.0F);
    else
      drawReals(buffer.add<float>(name, count), ranges_.at(name), random);
    if (samples == 0 && !shape.empty())
      samples = shape.front();
  }
  return std::max<int64_t>(samples, 1);
}

} // namespace ingot
