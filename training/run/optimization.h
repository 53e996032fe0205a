// What a run's options say of the optimizer and the learning rate.
#pragma once

#include <ingot/options.h>

namespace ingot {

/// Refuses an option that chooses another optimizer than the one that the program holds.
void checkOptimizer(const RunOptions& options, const Program& program);

/// A run that `fineTunes` starts from trained weights. It sets its own defaults in `options`, so
/// that its checkpoints record them.
ScheduleOptions chooseSchedule(RunOptions& options, const Program& program, bool fineTunes);
Schedule scheduleOf(ScheduleKind kind, const ScheduleOptions& options);
std::string describe(ScheduleKind kind, const ScheduleOptions& options);

} // namespace ingot
