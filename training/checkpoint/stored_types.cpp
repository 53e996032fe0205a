#include "training/checkpoint/stored_types.h"

#include "runtime/base/elements.h"
#include "runtime/base/refuse.h"
#include "runtime/executor/whole_tensor.h"
#include "runtime/program/reader.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

namespace ingot::checkpoint {

namespace {

constexpr int64_t kRangeElements = 1 << 16;

bool holdsExactly(DType half, const SavedState& saved, const Executor& executor) {
  const bool isKnown =
      dtypeOf(saved.state->tensor()->element()) == half && executor.frozen().isExact(*saved.state);
  if (!executor.world().any(!isKnown))
    return true;
  const int64_t total = elementCount(saved.tensor.shape);
  std::vector<std::byte> values;
  std::vector<std::byte> rounded;
  std::vector<std::byte> widened;
  for (int64_t first = 0; first < total; first += kRangeElements) {
    values.resize(std::min(kRangeElements, total - first) * sizeof(float));
    rounded.resize(values.size() / 2);
    widened.resize(values.size());
    executor.whole(*saved.state).read(first, values);
    roundAsKernels(values, half, rounded);
    convertElements(half, rounded, f32, widened);
    if (std::memcmp(widened.data(), values.data(), values.size()) != 0)
      return false;
  }
  return true;
}

} // namespace

void narrowFrozenWeights(std::span<SavedState> states, const format::Program& program,
                         const Executor& executor) {
  std::set<const format::State*> trained;
  for (const format::State* state : items(program.states())) {
    if (state->parameter() >= 0)
      trained.insert(program.states()->Get(state->parameter()));
  }
  // A program that trains nothing has nothing frozen.
  for (SavedState& saved : states) {
    if (trained.empty() || trained.contains(saved.state) || saved.kind != Kind::parameter ||
        saved.tensor.dtype != f32 || saved.tensor.shape.size() < 2 || isNf4(*saved.state))
      continue;
    for (const DType half : {bf16, f16}) {
      if (saved.tensor.dtype == f32 && holdsExactly(half, saved, executor))
        saved.tensor.dtype = half;
    }
  }
}

void narrowWeights(std::span<const std::byte> from, DType half, std::span<std::byte> to,
                   std::string_view name) {
  constexpr float kF16Overflow = 65520;
  for (size_t at = 0; half == f16 && at < from.size(); at += sizeof(float)) {
    if (const float x = loadElement(f32, &from[at]);
        std::isfinite(x) && std::abs(x) >= kF16Overflow)
      refuse("'{}' has values too large for f16; export it in bf16 or f32", name);
  }
  convertElements(f32, from, half, to);
}

} // namespace ingot::checkpoint
