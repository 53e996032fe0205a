#pragma once

#include <ingot/train.h>

#include <optional>
#include <string>

namespace ingot::cli {

/// What a finished run leaves on stdout, as text or as one JSON object.
void printResults(const TrainResult& result, const Trainer& trainer, bool json,
                  const std::optional<std::string>& sample = {});

} // namespace ingot::cli
