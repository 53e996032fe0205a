// What a run says of itself before its first step.
#pragma once

#include <ingot/options.h>

#include <optional>

namespace ingot {

/// Notes the parameters, the memory, the global batch, and the tokens and the time that are left.
void noteSummary(const RunOptions& options, const Trainer& trainer);

/// For a report: the flags that the run goes by, with the values that it has settled on, its
/// model's settings, and the summary's sizes.
Metadata settingsOf(RunOptions options, const Trainer& trainer,
                    const std::optional<ScheduleOptions>& schedule);

} // namespace ingot
