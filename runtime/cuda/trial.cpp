#include "runtime/cuda/trial.h"

#include "runtime/base/checksum.h"
#include "runtime/base/elements.h"
#include "runtime/base/random.h"
#include "runtime/program/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace ingot::cuda {

namespace {

/// Generated elements repeat after this many. It is prime, so that rows and tiles differ.
constexpr uint64_t kPeriod = 65521;
/// So many periods go up, or bytes come down, at a time.
constexpr uint64_t kPeriodsAtOnce = 32;
constexpr uint64_t kBytesAtOnce = 8_MiB;
/// A NaN in every format.
constexpr unsigned char kPoison = 0xff;
/// The runs that must give the same bits.
constexpr int kRepeats = 3;
/// The roundings by which a result may be off.
constexpr double kMargin = 4;

double unitRoundoff(DType dtype) {
  return isFloat(dtype) ? std::ldexp(1.0, -elementTypeOf(dtype).fractionBits - 1) : 0;
}

/// 1 or a prime, so that the samples fall into every column.
uint64_t sampleStride(uint64_t elements) {
  uint64_t stride = (elements / (TrialRunner::kMostSamples + 1)) + 1;
  for (uint64_t factor = 2; factor * factor <= stride; ++factor) {
    if (stride % factor == 0) {
      ++stride;
      factor = 1;
    }
  }
  return stride;
}

/// `actual` began as NaNs and `expected` as zeros, and the gaps of a strided result stay so.
std::string differenceOf(const Trial::Result& result, std::span<const float> actual,
                         std::span<const float> expected) {
  double squares = 0;
  for (const double value : expected)
    squares += std::isfinite(value) ? value * value : 0;
  const double scale = std::sqrt(squares / static_cast<double>(expected.size()));
  const double floor =
      scale * (result.noise + (kMargin * unitRoundoff(f32) * std::sqrt(result.terms)));
  const double relative = kMargin * unitRoundoff(dtypeOf(result.element));
  for (size_t i = 0; i < expected.size(); ++i) {
    const bool agrees =
        actual[i] == expected[i] || (std::isnan(actual[i]) && expected[i] == 0) ||
        (std::isfinite(expected[i]) &&
         std::abs(actual[i] - expected[i]) <= floor + (relative * std::abs(expected[i])));
    if (!agrees)
      return fmt::format("gives {} where the plain kernel gives {}", actual[i], expected[i]);
  }
  return {};
}

} // namespace

void TrialRunner::fill(const format::Buffer& buffer, unsigned char byte) const {
  if (buffer.size() > 0)
    driver().memsetD8Async(arena_.address(buffer), byte, buffer.size(), stream_);
}

void TrialRunner::generate(const Trial::Operand& operand, Values values, uint64_t seed) {
  const DType dtype = dtypeOf(operand.element);
  const uint64_t size = elementSize(dtype);
  const uint64_t total = operand.buffer.size() / size * size;
  const RandomStream random(seed);
  std::vector<std::byte> bytes(std::min(total, kPeriodsAtOnce * kPeriod * size));
  const uint64_t period = std::min<uint64_t>(bytes.size(), kPeriod * size);
  for (uint64_t i = 0; i < period / size; ++i) {
    const double fine = (2 * random.uniform(i)) - 1;
    const double coarse = std::copysign(std::ceil(4 * std::abs(fine)) / 4, fine);
    storeElement(dtype, operand.constant.value_or(values == Values::fine ? fine : coarse),
                 &bytes[i * size]);
  }
  for (uint64_t at = period; at < bytes.size(); at += period)
    std::copy_n(bytes.data(), std::min(period, bytes.size() - at), &bytes[at]);
  for (uint64_t at = 0; at < total; at += bytes.size())
    transfers_.upload(arena_.address(operand.buffer) + at,
                      std::span(bytes).first(std::min<uint64_t>(bytes.size(), total - at)));
}

void TrialRunner::generateOperands(const Trial& trial, Values values) {
  for (size_t i = 0; i < trial.operands.size(); ++i)
    generate(trial.operands[i], values, i);
  if (trial.prepare)
    trial.prepare();
}

// The operands come last, since a buffer reaches to the end of its tensor, and may cover one.
void TrialRunner::generate(const Trial& trial, Values values) {
  for (const Trial::Result& result : trial.results)
    fill(result.buffer, 0);
  generateOperands(trial, values);
}

TrialRunner::Reading TrialRunner::read(const format::Buffer& buffer, format::Element element) {
  const DType dtype = dtypeOf(element);
  const uint64_t size = elementSize(dtype);
  const uint64_t total = buffer.size() / size * size;
  const uint64_t stride = sampleStride(total / size) * size;
  Reading reading;
  reading.samples.reserve((total / stride) + 1);
  Checksum checksum;
  std::vector<std::byte> bytes(std::min(total, kBytesAtOnce));
  for (uint64_t at = 0, next = 0; at < total; at += bytes.size()) {
    const auto part = std::span(bytes).first(std::min<uint64_t>(bytes.size(), total - at));
    transfers_.download(arena_.address(buffer) + at, part);
    checksum.add(part);
    for (; next < at + part.size(); next += stride)
      reading.samples.push_back(loadElement(dtype, &part[next - at]));
  }
  reading.checksum = checksum.value();
  return reading;
}

std::vector<TrialRunner::Reading> TrialRunner::read(const Trial& trial) {
  std::vector<Reading> readings;
  readings.reserve(trial.results.size());
  for (const Trial::Result& result : trial.results)
    readings.push_back(read(result.buffer, result.element));
  return readings;
}

std::vector<TrialRunner::Reading> TrialRunner::expectedOf(const Trial& trial) {
  generate(trial, Values::coarse);
  trial.runPlain();
  return read(trial);
}

std::string TrialRunner::faultOf(const Trial& trial, size_t candidate,
                                 const std::vector<Reading>& expected) {
  constexpr const char* kRefused = "does not always run";
  for (const Trial::Result& result : trial.results)
    fill(result.buffer, kPoison);
  generateOperands(trial, Values::coarse);
  if (!trial.run(candidate))
    return kRefused;
  for (size_t i = 0; i < trial.results.size(); ++i) {
    const Trial::Result& result = trial.results[i];
    const Reading actual = read(result.buffer, result.element);
    if (std::string wrong = differenceOf(result, actual.samples, expected[i].samples);
        !wrong.empty())
      return wrong;
  }

  generate(trial, Values::fine);
  std::vector<Reading> first;
  for (int run = 0; run < kRepeats; ++run) {
    if (!trial.run(candidate))
      return kRefused;
    if (run == 0)
      first = read(trial);
    else if (!std::ranges::equal(first, read(trial), {}, &Reading::checksum, &Reading::checksum))
      return "does not repeat its bits";
  }
  return trial.examine ? trial.examine(candidate, *this) : std::string();
}

double TrialRunner::milliseconds(const std::function<void()>& work, int repeats) const {
  const DriverHandle<CUevent> start = createEvent(CU_EVENT_DEFAULT);
  const DriverHandle<CUevent> end = createEvent(CU_EVENT_DEFAULT);
  // The first run may load code.
  work();
  driver().eventRecord(start, stream_);
  for (int run = 0; run < repeats; ++run)
    work();
  driver().eventRecord(end, stream_);
  wait();
  float elapsed = 0;
  driver().eventElapsedTime(&elapsed, start, end);
  return static_cast<double>(elapsed) / repeats;
}

} // namespace ingot::cuda
