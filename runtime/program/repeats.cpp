#include "runtime/program/repeats.h"

#include "runtime/program/reader.h"
#include "runtime/program/require.h"

namespace ingot {

namespace {

/// A device keeps a few bytes for each run of a command.
constexpr uint64_t kMostRuns = uint64_t{1} << 27U;

/// Visits the entry as stretches of commands, each with the number of times that it runs.
void forEachStretch(const format::Entry& entry,
                    const std::function<void(const format::Repeat&)>& visit) {
  uint32_t next = 0;
  for (const format::Repeat* repeat : items(entry.repeats())) {
    visit({next, repeat->first(), 1});
    visit(*repeat);
    next = repeat->end();
  }
  visit({next, items(entry.commands()).size(), 1});
}

bool staysInside(const format::Window& window, uint64_t spaceBytes) {
  int64_t farthest = 0;
  if (window.period() == 0 || window.size() > spaceBytes ||
      window.offset() > spaceBytes - window.size() ||
      __builtin_mul_overflow(window.stride(), window.period() - 1, &farthest))
    return false;
  return farthest >= -static_cast<int64_t>(window.offset()) &&
         farthest <= static_cast<int64_t>(spaceBytes - window.size() - window.offset());
}

} // namespace

void forEachRun(const format::Entry& entry,
                const std::function<void(uint32_t position, uint32_t run)>& visit) {
  forEachStretch(entry, [&](const format::Repeat& stretch) {
    for (uint32_t run = 0; run < stretch.times(); ++run)
      for (uint32_t position = stretch.first(); position < stretch.end(); ++position)
        visit(position, run);
  });
}

void forEachCommand(const format::Entry& entry,
                    const std::function<void(const format::Command&, uint32_t times)>& visit) {
  forEachStretch(entry, [&](const format::Repeat& stretch) {
    for (uint32_t position = stretch.first(); position < stretch.end(); ++position)
      visit(*entry.commands()->Get(position), stretch.times());
  });
}

const format::Window* windowOf(const format::Command& command, const format::Buffer& buffer) {
  for (const format::Window* window : items(command.windows()))
    if (buffer.space() == 0 && buffer.offset() >= window->offset() &&
        buffer.offset() + buffer.size() <= window->offset() + window->size())
      return window;
  return nullptr;
}

void verifyRepeats(const format::Entry& entry, uint64_t spaceBytes, uint64_t strideAlignment) {
  const std::string_view name = text(entry.name());
  uint32_t next = 0;
  uint64_t runs = 0;
  for (const format::Repeat* repeat : items(entry.repeats())) {
    require(next <= repeat->first() && repeat->first() < repeat->end() &&
                repeat->end() <= items(entry.commands()).size() && repeat->times() > 1,
            "a repeat has impossible bounds", name);
    next = repeat->end();
    runs += uint64_t{repeat->times()} * (repeat->end() - repeat->first());
    require(runs <= kMostRuns, "its scans run more than 2^27 kernels", name);
  }
  forEachCommand(entry, [&](const format::Command& command, uint32_t times) {
    require(command.stream() == format::kComputeStream ||
                (times == 1 && items(command.windows()).size() == 0),
            "a command repeats outside the compute stream", name);
    for (const format::Window* window : items(command.windows()))
      require(staysInside(*window, spaceBytes) &&
                  window->stride() % static_cast<int64_t>(strideAlignment) == 0,
              "a buffer moves out of its space, or is misaligned", name);
  });
}

} // namespace ingot
