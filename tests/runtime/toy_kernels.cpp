// The kernels of the programs in toy_program.cpp.

#include <cmath>
#include <cstdint>
#include <numbers>

namespace {

constexpr int kTokens = 6;
constexpr int kVocabulary = 256;

float* floats(void* argument) { return static_cast<float*>(argument); }
int32_t* integers(void* argument) { return static_cast<int32_t*>(argument); }

} // namespace

extern "C" {

/// (weights, random stream); a task for each weight.
void initialize(void* const* arguments, int64_t task, void* /*scratch*/) {
  floats(arguments[0])[task] = static_cast<float>(integers(arguments[1])[0] + task);
}

/// (ids, limit, position, value)
void checkIds(void* const* arguments, int64_t /*task*/, void* /*scratch*/) {
  const int32_t* ids = integers(arguments[0]);
  *integers(arguments[2]) = INT32_MAX;
  for (int i = kTokens - 1; i >= 0; --i) {
    if (ids[i] < 0 || ids[i] >= *integers(arguments[1])) {
      *integers(arguments[2]) = i;
      *integers(arguments[3]) = ids[i];
    }
  }
}

/// (ids, micro-batch, gradient); a task for each weight, whose gradient is how often its id occurs.
void accumulate(void* const* arguments, int64_t task, void* scratch) {
  *floats(scratch) = *integers(arguments[1]) == 0 ? 0 : floats(arguments[2])[task];
  for (int i = 0; i < kTokens; ++i)
    *floats(scratch) += integers(arguments[0])[i] == task ? 1 : 0;
  floats(arguments[2])[task] = *floats(scratch);
}

/// (from, to); a task for each byte.
void copy(void* const* arguments, int64_t task, void* /*scratch*/) {
  static_cast<char*>(arguments[1])[task] = static_cast<char*>(arguments[0])[task];
}

/// (weights, gradient, rate, micro-batches, loss, divisor, skipped, updates). The loss is the first
/// weight, and the step is skipped if that is not finite.
void apply(void* const* arguments, int64_t /*task*/, void* /*scratch*/) {
  float* weights = floats(arguments[0]);
  const auto divisor = static_cast<float>(*integers(arguments[3]));
  const bool skipped = !std::isfinite(weights[0]);
  *floats(arguments[4]) = weights[0];
  *floats(arguments[5]) = divisor;
  *integers(arguments[6]) = skipped ? 1 : 0;
  if (skipped)
    return;
  ++*integers(arguments[7]);
  for (int i = 0; i < kVocabulary; ++i)
    weights[i] -= *floats(arguments[2]) * floats(arguments[1])[i] / divisor;
}

/// (labels, loss, count): the mean of the labels that are not ignored.
void evaluate(void* const* arguments, int64_t /*task*/, void* /*scratch*/) {
  float total = 0;
  float count = 0;
  for (int i = 0; i < kTokens; ++i) {
    if (const int32_t label = integers(arguments[0])[i]; label >= 0) {
      total += static_cast<float>(label);
      ++count;
    }
  }
  *floats(arguments[1]) = total / count;
  *floats(arguments[2]) = count;
}

/// (ids, logits); a task for each position. The id after the one there is the likeliest, and each
/// further one is half as likely as the one before.
void predict(void* const* arguments, int64_t task, void* /*scratch*/) {
  const int32_t next = integers(arguments[0])[task] + 1;
  float* logits = floats(arguments[1]) + (task * kVocabulary);
  for (int distance = 0; distance < kVocabulary; ++distance)
    logits[(next + distance) % kVocabulary] =
        static_cast<float>(-distance) * std::numbers::ln2_v<float>;
}
}
