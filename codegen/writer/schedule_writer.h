// A pipeline's tasks and messages, in the terms of the program format.
#pragma once

#include "ir/analysis/pipelined_entry.h"
#include "runtime/format/format.h"

#include <memory>

namespace ingot::codegen {

/// The tasks' entries follow each other in `Program.entries`, from `firstEntry` on.
std::unique_ptr<format::ScheduleT> scheduleFor(const ir::PipelinedEntry& entry, size_t firstEntry);

/// Such as "$train/accumulate, chunk 2, backward".
std::string nameOfTask(const ir::PipelinedEntry& entry, size_t task);

} // namespace ingot::codegen
