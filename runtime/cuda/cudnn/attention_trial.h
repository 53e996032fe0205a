#pragma once

#include "runtime/cuda/attentions.h"

namespace ingot::cuda {

/// A trial on the buffers of one command, with all but its library, its candidates and its `run`.
Trial trialOf(const format::Attention& attention, const Attentions::Device& device);

/// Compares a forward pass's statistics, which a trial cannot, since cuDNN keeps their sum. Returns
/// what is wrong, or nothing.
std::string faultInStatistics(const format::Attention& attention, const Trial& trial,
                              size_t candidate, TrialRunner& runner);

/// All that an attention's engines and their bits depend on, but for the pass.
std::string problemOf(const format::Attention& attention);

} // namespace ingot::cuda
