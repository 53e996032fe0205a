#pragma once

#include <ingot/compile_options.h>

#include <array>
#include <string_view>
#include <utility>

namespace ingot {

/// The flags that `--layout auto` chooses unless they are given, with their bits of
/// `AutoLayout::fixed`.
inline constexpr auto kSearchedFlags = std::to_array<std::pair<std::string_view, unsigned>>({
    {"--zero", AutoLayout::zero},
    {"--tensor-parallel", AutoLayout::tensorParallel},
    {"--sequence-parallel", AutoLayout::sequenceParallel},
    {"--expert-parallel", AutoLayout::expertParallel},
    {"--context-parallel", AutoLayout::contextParallel},
    {"--pipeline-parallel", AutoLayout::pipelineParallel},
    {"--pipeline-schedule", AutoLayout::pipelineSchedule},
    {"--pipeline-chunks", AutoLayout::pipelineChunks},
    {"--reduction", AutoLayout::reduction},
    {"--recompute", AutoLayout::recompute},
});

} // namespace ingot
