// The uses that may be refused, and those that differ from PyTorch on purpose. docs/pytorch-ops.md
// gives the reasons. Any other refusal or difference fails the test.
#pragma once

#include <string_view>

namespace ingot::test {

struct Expectation {
  std::string_view reason;
  /// Regular expressions, for all of the entry's name and for a part of "label => message".
  const char* entry;
  const char* sample;
};

inline constexpr Expectation kRefusals[] = {
    {"a tensor without elements", ".*", "a tensor without elements"},
    {"float64", ".*", "computes in float64"},
    {"an integer beyond 32 bits", ".*", "does not fit (in|the) 32 bits"},
    {"integers where only floats are imported",
     R"(einsum|.*reduce\.mean|nn\.functional\.(conv|avg_pool|bilinear|local_response).*)",
     "(int64|bool) .*needs .*f32"},
    {"a size or a limit that depends on the data", ".*",
     "not depend on the data|depends on the data"},
    {"a norm of singular values", R"(linalg\..*|norm.*)", "needs singular values"},
    {"memory outside the tensor", "as_strided.*", "that stay within|with gaps or repeats"},
    {"a list of tensors for atleast_Nd", "atleast_.d", "a tensor as its 'self'"},
    {"a scale that contradicts the size", "_upsample.*", "needs a scale that makes"},
    {"a decomposed detach that looks like an alias", ".*", "decomposed .*look like `alias`"},
    {"circular padding that cuts", ".*pad.circular", "with a negative amount"},
};

inline constexpr Expectation kDifferences[] = {
    {"how far a NaN or an infinity spreads",
     ".*(softm..|_norm|interpolate|upsample|grid_sample|with_logits|conv|_pool|margin|dropout"
     "|(std|var)_mean|embedding_bag).*",
     "non-finite:.*=> result"},
    {"the integer of a NaN or an infinity", "int|long|short|char|byte", "non-finite:"},
    {"the order of equal elements, where it is undefined", "(arg|m)?sort|topk|kthvalue|.*median",
     "(int64|bool) .*=> result"},
    {"a mean over no label is 0", ".*nll_loss", "with ties.*mean.* is 0 for -?nan"},
    {"a gradient is finite where PyTorch's is not", ".*binary_cross_entropy",
     "with ties.*gradient 1 .* for -?inf"},
    {"PyTorch's gradient passes through logic in place", "logical_.*", "in place:.*=> gradient"},
    {"PyTorch shares a gradient with an excluded element", R"(.*_reduce\.am..)",
     "with ties.*include_self: False.*=> gradient"},
    {"the decomposed program has another gradient",
     "linalg.norm.subgradients_at_zero|index_fill|.*_safe_softmax.*|.*tensor_overload",
     "decomposed.*=> gradient"},
    {"the decomposed program has another gradient", "own.spellings",
     "decomposed .* _safe_softmax:.*=> gradient"},
    {"the decomposed program has another result", "own.views", "decomposed 6 .*=> result"},
    {"PyTorch gives a gradient to what is overwritten", "as_strided_scatter", "=> gradient 0"},
    {"PyTorch gives each of equal greatest gaps the whole gradient", ".*[cp]dist",
     "with ties.*inf.*=> gradient"},
    {"the gradient at a pole", "digamma", "with ties.*=> gradient"},
};

} // namespace ingot::test
