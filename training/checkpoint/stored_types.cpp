#include "training/checkpoint/stored_types.h"

#include "runtime/base/elements.h"
#include "runtime/executor/whole_tensor.h"
#include "runtime/program/reader.h"

#include <algorithm>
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

} // namespace ingot::checkpoint
