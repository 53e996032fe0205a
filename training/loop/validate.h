#pragma once

#include <ingot/train.h>

namespace ingot {

/// Refuses data that cannot be validated on whole.
void checkEnds(const Data& data);

/// `validate`, even for a program that evaluates as it trains. Its loss shows whether the weights
/// are sound, and is never reported.
Validation validateAnyhow(Trainer& trainer, const Data& data, const ValidateOptions& options);

} // namespace ingot
