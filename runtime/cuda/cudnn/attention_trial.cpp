#include "runtime/cuda/cudnn/attention_trial.h"

#include "runtime/base/elements.h"
#include "runtime/program/attention.h"
#include "runtime/program/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace ingot::cuda {

namespace {

using enum AttentionTensor::Role;

/// The logarithm of a softmax's denominator is summed in f32, from approximate exponentials.
constexpr double kStatisticTolerance = 0x1p-10;

bool isInArena(const format::Buffer* buffer) { return buffer->space() != format::kAttentionSpace; }

/// Two kernels round the probabilities and the scores' gradients at different scales. The error of
/// an element follows the size of its own row, which the first rows of a causal pass have about
/// sqrt(keys) times the mean of, and the worst of millions of elements lies six deviations out.
double noiseOf(const format::Attention& attention) {
  const double roundoff =
      std::ldexp(1.0, -elementTypeOf(dtypeOf(attention.element())).fractionBits - 1);
  return roundoff * std::max(32.0, attention.causal() ? std::sqrt(attention.keys()) : 0);
}

size_t offsetOf(const AttentionTensor& tensor, int64_t batch, int64_t head, int64_t time) {
  return (batch * tensor.strides[0]) + (head * tensor.strides[1]) + (time * tensor.strides[2]);
}

/// A backward pass is a function of any `out` and `lse`, so it needs no forward pass. But our
/// kernels may be given the `delta` that cuDNN computes, and `lse` must keep the probabilities
/// small.
void completeOperands(const format::Attention& attention, const Attentions::Device& device) {
  const std::vector<AttentionTensor> tensors = tensorsOf(attention);
  const auto download = [&](AttentionTensor::Role role) {
    std::vector<std::byte> bytes(tensors[role].buffer->size());
    device.transfers.download(device.arena.address(*tensors[role].buffer), bytes);
    return bytes;
  };
  const std::vector<std::byte> results = download(out);
  const std::vector<std::byte> gradients = download(dOut);
  const DType half = dtypeOf(attention.element());
  const size_t bytes = elementSize(half);
  // Five deviations of the scores.
  const double greatest = 2.5 * attention.scale() * std::sqrt(attention.size());

  std::vector<float> deltas(tensors[delta].buffer->size() / sizeof(float));
  std::vector<float> statistics;
  for (int64_t batch = 0; batch < attention.batch(); ++batch) {
    for (int64_t head = 0; head < attention.heads(); ++head) {
      for (int64_t query = 0; query < attention.queries(); ++query) {
        const std::byte* result = &results[bytes * offsetOf(tensors[out], batch, head, query)];
        const std::byte* gradient = &gradients[bytes * offsetOf(tensors[dOut], batch, head, query)];
        float sum = 0;
        for (size_t at = 0; at < bytes * attention.value_size(); at += bytes)
          sum += loadElement(half, result + at) * loadElement(half, gradient + at);
        deltas[offsetOf(tensors[delta], batch, head, query)] = sum;
        // They differ, so that it shows if a query gets another's.
        statistics.push_back(
            static_cast<float>(greatest + (static_cast<double>(statistics.size() % 13) / 13)));
      }
    }
  }
  device.transfers.upload(device.arena.address(*tensors[delta].buffer),
                          std::as_bytes(std::span(deltas)));
  device.transfers.upload(device.arena.address(*attention.lse()),
                          std::as_bytes(std::span(statistics)));
}

} // namespace

std::string problemOf(const format::Attention& attention) {
  const format::Attention& a = attention;
  return fmt::format("{}attention of {} x {} heads in {} groups, {} [{},{}] x [{},{}], scale {}",
                     a.causal() ? "causal " : "", a.batch(), a.heads(), a.groups(),
                     toString(dtypeOf(a.element())), a.queries(), a.size(), a.keys(),
                     a.value_size(), a.scale());
}

Trial trialOf(const format::Attention& attention, const Attentions::Device& device) {
  Trial trial;
  trial.problem = trial.title = fmt::format(
      "the {} pass of the {}", attention.backward() ? "backward" : "forward", problemOf(attention));
  const std::vector<AttentionTensor> tensors = tensorsOf(attention);
  const auto addOperands = [&](std::initializer_list<AttentionTensor::Role> roles) {
    for (const AttentionTensor::Role role : roles)
      trial.operands.push_back({*tensors[role].buffer, attention.element()});
  };
  const auto addResults = [&](std::initializer_list<AttentionTensor::Role> roles) {
    for (const AttentionTensor::Role role : roles) {
      if (isInArena(tensors[role].buffer))
        trial.results.push_back({*tensors[role].buffer, attention.element(),
                                 std::max(attention.queries(), attention.keys()),
                                 noiseOf(attention)});
    }
  };
  addOperands({q, k, v});
  if (attention.backward()) {
    addOperands({out, dOut});
    trial.operands.push_back({*attention.maximum(), format::Element::F32, 0});
    addResults({dQ, dK, dV});
    trial.prepare = [&] { completeOperands(attention, device); };
  } else {
    addResults({out});
  }
  trial.runPlain = [&] { device.launchFallback(attention); };
  return trial;
}

std::string faultInStatistics(const format::Attention& attention, const Trial& trial,
                              size_t candidate, TrialRunner& runner) {
  if (attention.backward() || !isInArena(attention.lse()) || !isInArena(attention.maximum()))
    return {};
  const auto read = [&](const format::Buffer* buffer) {
    return runner.read(*buffer, format::Element::F32);
  };
  runner.generate(trial, TrialRunner::Values::fine);
  trial.runPlain();
  const std::vector<float> logarithms = read(attention.lse()).samples;
  const std::vector<float> maxima = read(attention.maximum()).samples;

  std::array<TrialRunner::Reading, 2> runs;
  for (TrialRunner::Reading& run : runs) {
    runner.fill(*attention.lse(), 0);
    if (!trial.run(candidate))
      return "does not always run";
    run = read(attention.lse());
  }
  for (size_t i = 0; i < maxima.size(); ++i) {
    const double expected = double{logarithms[i]} + maxima[i];
    if (!(std::abs(runs[0].samples[i] - expected) <=
          kStatisticTolerance * (1 + std::abs(expected))))
      return fmt::format("gives a log-sum-exp of {} where the plain kernel gives {:.7g}",
                         runs[0].samples[i], expected);
  }
  return runs[0].checksum == runs[1].checksum ? "" : "does not repeat the bits of its log-sum-exp";
}

} // namespace ingot::cuda
