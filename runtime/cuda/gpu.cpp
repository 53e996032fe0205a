#include "runtime/cuda/gpu.h"

#include "runtime/cuda/device.h"
#include "runtime/cuda/range.h"
#include "runtime/cuda/replay.h"
#include "runtime/program/reader.h"
#include "runtime/refuse.h"

#include <fmt/core.h>

#include <cstring>

namespace ingot::cuda {

namespace {

const format::Call& firstCall(const format::Command& command) {
  if (const format::Gemm* gemm = command.action_as_Gemm())
    return *gemm->fallback();
  return *command.action_as_Launch()->calls()->Get(0);
}

} // namespace

std::unique_ptr<Device> openDevice(const format::Program& program) {
  if (program.ranks() > 1)
    refuse("several ranks on GPUs are not available in this build");
  return std::make_unique<Gpu>(program);
}

Gpu::Gpu(const format::Program& program)
    : program_(program), stream_(createStream()), kernels_(context_.gpu(), program),
      arena_(context_, *program.spaces()->Get(0)), transfers_(stream_),
      gemms_(context_.gpu(), program, arena_, stream_) {
  // Only now, since a matmul's first run may have written there.
  fill({0, 0, program.spaces()->Get(0)->state_bytes()}, std::array{std::byte{0}});
}

Gpu::~Gpu() { context_.drain(stream_); }

void Gpu::upload(const format::Buffer& buffer, std::span<const std::byte> bytes) {
  context_.makeCurrent();
  transfers_.upload(arena_.address(buffer), bytes);
}

void Gpu::download(const format::Buffer& buffer, std::span<std::byte> bytes) {
  context_.makeCurrent();
  transfers_.download(arena_.address(buffer), bytes);
}

void Gpu::fill(const format::Buffer& buffer, std::span<const std::byte> element) {
  const size_t count = buffer.size() / element.size();
  if (count == 0)
    return;
  context_.makeCurrent();
  uint32_t bits = 0;
  std::memcpy(&bits, element.data(), element.size());
  if (element.size() == sizeof(uint32_t))
    driver().memsetD32Async(arena_.address(buffer), bits, count, stream_);
  else if (element.size() == sizeof(uint16_t))
    driver().memsetD16Async(arena_.address(buffer), bits, count, stream_);
  else
    driver().memsetD8Async(arena_.address(buffer), bits, count, stream_);
}

std::unique_ptr<PreparedRoutine> Gpu::prepare(const Routine& routine) {
  return replayAsGraphs(*this, routine);
}

void Gpu::enqueue(const format::Entry& entry) const {
  // Profilers remember the ranges that a graph's node was captured in.
  const Range whole(std::string(text(entry.name())).c_str());
  for (const format::Command* command : items(entry.commands())) {
    const format::Location& location = *program_.locations()->Get(firstCall(*command).location());
    const Range layer(std::string(text(location.path())).c_str());
    enqueue(*command);
  }
}

void Gpu::enqueue(const format::Command& command) const {
  if (const format::Launch* launch = command.action_as_Launch()) {
    const std::vector<const format::Call*> calls(launch->calls()->begin(), launch->calls()->end());
    kernels_.launch(calls, arena_, stream_);
  } else if (const format::Gemm& gemm = *command.action_as_Gemm(); gemms_.covers(gemm)) {
    gemms_.launch(gemm);
  } else {
    kernels_.launch(std::array{gemm.fallback()}, arena_, stream_);
  }
}

std::vector<CommandTime> Gpu::timeCommands(const format::Entry& entry) const {
  context_.makeCurrent();
  const auto& commands = items(entry.commands());
  std::vector<DriverHandle<CUevent>> events;
  while (events.size() <= commands.size())
    events.push_back(createEvent(CU_EVENT_DEFAULT));
  driver().eventRecord(events[0], stream_);
  for (uint32_t i = 0; i < commands.size(); ++i) {
    enqueue(*commands[i]);
    driver().eventRecord(events[i + 1], stream_);
  }
  driver().streamSynchronize(stream_);

  std::vector<CommandTime> times(commands.size());
  for (uint32_t i = 0; i < commands.size(); ++i) {
    times[i].name = nameOf(*commands[i]);
    driver().eventElapsedTime(&times[i].milliseconds, events[i], events[i + 1]);
  }
  return times;
}

std::string Gpu::nameOf(const format::Command& command) const {
  const format::Gemm* gemm = command.action_as_Gemm();
  if (!gemm)
    return std::string(text(program_.kernels()->Get(firstCall(command).kernel())->name()));
  return fmt::format("{} {}x{}x{}x{} {} to {}{}", gemms_.covers(*gemm) ? "cuBLASLt" : "fallback",
                     gemm->batch(), gemm->rows(), gemm->columns(), gemm->depth(),
                     toString(dtypeOf(gemm->lhs()->element())),
                     toString(dtypeOf(gemm->result()->element())), gemm->bias() ? " + bias" : "");
}

} // namespace ingot::cuda
