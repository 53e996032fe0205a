#include "runtime/cuda/gpu.h"

#include "runtime/cuda/device.h"
#include "runtime/cuda/range.h"
#include "runtime/cuda/replay.h"
#include "runtime/program/reader.h"
#include "runtime/program/repeats.h"
#include "runtime/ranks/world.h"

#include <fmt/core.h>
#include <ingot/error.h>

#include <algorithm>
#include <cstring>

namespace ingot::cuda {

namespace {

/// The graphs that may be on the stream at once, in a program with collectives.
constexpr size_t kBacklog = 4;

/// The first call of a launch, or of a library call's fallback; null for any other command.
const format::Call* callOf(const format::Command& command) {
  if (const format::Gemm* gemm = command.action_as_Gemm())
    return gemm->fallback();
  if (const format::Attention* attention = command.action_as_Attention())
    return attention->fallback()->Get(0);
  const format::Launch* launch = command.action_as_Launch();
  return launch && items(launch->calls()).size() > 0 ? launch->calls()->Get(0) : nullptr;
}

/// A command's name for profilers: its layer, or what it moves.
std::string labelOf(const format::Program& program, const format::Command& command) {
  if (const format::Collective* collective = command.action_as_Collective())
    return format::EnumNameCollectiveKind(collective->kind());
  if (command.action_as_Copy())
    return command.stream() == format::kToHostStream ? "copy to the host" : "copy from the host";
  const format::Call* call = callOf(command);
  return call ? std::string(text(program.locations()->Get(call->location())->path())) : "";
}

bool usesCollectives(const format::Program& program) {
  for (const format::Entry* entry : items(program.entries())) {
    for (const format::Command* command : items(entry->commands())) {
      if (command->action_as_Collective())
        return true;
    }
  }
  return program.stages() > 1;
}

} // namespace

std::unique_ptr<Device> openDevice(const format::Program& program, int threads, const World& world,
                                   bool tunes) {
  return std::make_unique<Gpu>(program, threads, world.neighbours().count, tunes);
}

Gpu::Gpu(const format::Program& program, int threads, int processes, bool tunes)
    : program_(program), stream_(createStream()), streams_(program, stream_),
      kernels_(context_.gpu(), program), arena_(context_, *program.spaces()->Get(0)),
      transfers_(stream_), trials_(arena_, transfers_, stream_),
      admission_(context_.gpu(), trials_, tunes),
      gemms_(context_.gpu(), program, arena_, kernels_, admission_, stream_),
      attentions_(program, {arena_, kernels_, transfers_, stream_}, admission_) {
  if (hostSpaceOf(program))
    host_ = std::make_unique<HostSpace>(program, threads, processes, usesCollectives(program));
}

Gpu::~Gpu() { context_.drain(stream_); }

void Gpu::connect(const World& world) {
  admission_.settle(world);
  if (usesCollectives(program_)) {
    world.together([&] {
      gemms_.leaveRoomForCollectives(trials_);
      trials_.wait();
    });
    collectives_ = cuda::connect(program_, world, context_, arena_, streams_);
    stage_ = stageOf(program_, world.rank());
    if (program_.stages() > 1)
      mail_ = std::make_unique<Mail>(program_, stage_, arena_, streams_, stream_, *collectives_);
    wait();
    while (backlog_.size() < kBacklog)
      backlog_.push_back(createEvent(CU_EVENT_DISABLE_TIMING));
  }
  // The state is cleared only now, since trials and warm-ups may have written there.
  fill({0, 0, program_.spaces()->Get(0)->state_bytes()}, std::array{std::byte{0}});
}

void Gpu::adopt(const KernelChoices& choices) {
  context_.makeCurrent();
  wait();
  if (admission_.adopt(choices))
    graphs_.clear();
}

std::byte* Gpu::settledOnHost(const format::Buffer& buffer) const {
  if (buffer.space() != format::kHostSpace)
    return nullptr;
  wait();
  return host_->address(buffer);
}

void Gpu::upload(const format::Buffer& buffer, std::span<const std::byte> bytes) {
  context_.makeCurrent();
  if (std::byte* there = settledOnHost(buffer))
    std::ranges::copy(bytes, there);
  else
    transfers_.upload(arena_.address(buffer), bytes);
}

void Gpu::download(const format::Buffer& buffer, std::span<std::byte> bytes) {
  context_.makeCurrent();
  if (const std::byte* there = settledOnHost(buffer))
    std::copy_n(there, bytes.size(), bytes.data());
  else
    transfers_.download(arena_.address(buffer), bytes);
}

void Gpu::fill(const format::Buffer& buffer, std::span<const std::byte> element) {
  const size_t count = buffer.size() / element.size();
  if (count == 0)
    return;
  context_.makeCurrent();
  if (std::byte* next = settledOnHost(buffer)) {
    for (size_t i = 0; i < count; ++i)
      next = std::ranges::copy(element, next).out;
    return;
  }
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

void Gpu::enqueue(const format::Entry& entry, StageSlot slot, bool isFirstMicroBatch,
                  Stopwatch* stopwatch) const {
  // NVIDIA's profilers remember the ranges that a graph's node was captured in.
  const Range whole(std::string(text(entry.name())).c_str());
  streams_.enqueue(entry, [&](const format::Command& command, uint32_t run, CUstream stream) {
    const Range layer(labelOf(program_, command).c_str());
    if (stopwatch)
      stopwatch->start(
          {.command = &command, .track = command.stream(), .isInLibrary = isInLibrary(command)},
          stream);
    enqueue(command, run, slot, isFirstMicroBatch, stream);
    if (stopwatch)
      stopwatch->stop(stream);
  });
}

void Gpu::runOneByOne(const format::Entry& entry, StageSlot slot, bool isFirstMicroBatch) const {
  wait();
  forEachRun(entry, [&](uint32_t position, uint32_t run) {
    const format::Command* command = entry.commands()->Get(position);
    CUstream stream = streams_.streamOf(*command);
    try {
      enqueue(*command, run, slot, isFirstMicroBatch, stream);
      wait(stream);
    } catch (const Error& error) {
      throw Error(
          fmt::format("{}, in {} of {}", error.what(), describe(*command), text(entry.name())));
    }
  });
}

bool Gpu::isInLibrary(const format::Command& command) const {
  const format::Gemm* gemm = command.action_as_Gemm();
  const format::Attention* attention = command.action_as_Attention();
  return (gemm && gemms_.covers(*gemm)) || (attention && attentions_.covers(*attention));
}

std::string Gpu::describe(const format::Command& command) const {
  const format::Call* call = callOf(command);
  if (!call)
    return fmt::format("the {} of launch {}", labelOf(program_, command), command.launch());
  const char* library = command.action_as_Gemm() ? "cuBLASLt's kernel for " : "cuDNN's kernel for ";
  const format::Location& location = *program_.locations()->Get(call->location());
  return fmt::format("{}{} ({}:{}, layer '{}'), launch {}",
                     isInLibrary(command) ? library : "the kernel ",
                     text(program_.kernels()->Get(call->kernel())->name()), text(location.file()),
                     location.line(), text(location.path()), command.launch());
}

void Gpu::limitBacklog() {
  if (!collectives_)
    return;
  // An event that has never been recorded counts as reached.
  CUevent oldest = backlog_[launches_++ % backlog_.size()];
  collectives_->wait(oldest);
  driver().eventRecord(oldest, stream_);
}

void Gpu::wait(CUstream stream) const {
  if (collectives_)
    collectives_->wait(stream);
  else
    driver().streamSynchronize(stream);
}

void Gpu::checkHealth() const {
  if (collectives_)
    collectives_->checkHealth();
}

void Gpu::enqueue(const format::Command& command, uint32_t run, StageSlot slot,
                  bool isFirstMicroBatch, CUstream stream) const {
  const Arena::Run current(arena_, command, run, slot);
  if (command.device() == format::DeviceKind::Cpu) {
    host_->enqueue(*command.action_as_Launch(), stream);
  } else if (const format::Copy* copy = command.action_as_Copy()) {
    host_->enqueue(*copy, arena_, stream);
  } else if (const format::Launch* launch = command.action_as_Launch()) {
    const std::vector<const format::Call*> calls(launch->calls()->begin(), launch->calls()->end());
    kernels_.launch(calls, arena_, stream);
  } else if (const format::Collective* collective = command.action_as_Collective()) {
    collectives_->enqueue(*collective, stream);
  } else if (const format::Attention* attention = command.action_as_Attention()) {
    attentions_.launch(*attention);
  } else if (const format::Gemm& gemm = *command.action_as_Gemm(); gemms_.covers(gemm)) {
    gemms_.launch(gemm, isFirstMicroBatch);
  } else {
    kernels_.launch(std::array{gemm.fallback()}, arena_, stream);
  }
}

} // namespace ingot::cuda
