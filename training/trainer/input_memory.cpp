#include "training/trainer/input_memory.h"

#include "runtime/base/elements.h"
#include "runtime/program/reader.h"

#include <algorithm>

namespace ingot {

namespace {

constexpr uint64_t kHeldBesideCpu = 16_MiB;
/// The limit is higher beside a GPU: the GPU would idle while the host reads a step's data twice,
/// and the memory plan is for the GPU's memory.
constexpr uint64_t kHeldBesideGpu = 128_MiB;
/// Each held micro-batch also takes a little memory for its names, and on a GPU for its kernels in
/// the step's CUDA graph.
constexpr uint64_t kMostHeld = 256;

uint64_t bytesOf(const TensorInfo& input) {
  return elementCount(input.shape) * elementSize(input.dtype);
}

} // namespace

int32_t mostHeldMicroBatches(const Program& program) {
  // A pipeline would drain between the parts of a step.
  if (rootOf(program).stages() > 1)
    return INT32_MAX;
  uint64_t bytes = 0;
  for (const TensorInfo& input : program.inputs())
    bytes += bytesOf(input);
  const bool isOnGpu = rootOf(program).spaces()->Get(0)->device() == format::DeviceKind::Cuda;
  const uint64_t count = (isOnGpu ? kHeldBesideGpu : kHeldBesideCpu) / std::max<uint64_t>(bytes, 1);
  return static_cast<int32_t>(std::clamp<uint64_t>(count, isOnGpu ? 1 : 0, kMostHeld));
}

BatchBuffer::Places placesOfInputs(const Program& program, const Device& device, int entry) {
  BatchBuffer::Places places;
  if (entry < 0 || mostHeldMicroBatches(program) > 0)
    return places;
  const auto place = [&](const TensorInfo& input, uint64_t offset) {
    if (std::byte* address = device.addressOnHost({0, offset, bytesOf(input)}))
      places[input.name] = {address, bytesOf(input)};
    return offset + bytesOf(input);
  };
  const format::Space& space = *rootOf(program).spaces()->Get(0);
  uint64_t end = space.state_bytes();
  for (const format::Tensor* input : items(rootOf(program).entries()->Get(entry)->inputs()))
    end = std::max(end, place(describe(*input), input->buffer()->offset()));
  // The data also gives the inputs that the entry point does not read. Those go into the memory of
  // the entry point's temporaries.
  for (const TensorInfo& input : program.inputs()) {
    const uint64_t offset = (end + format::kAlignment - 1) & -format::kAlignment;
    if (!places.contains(input.name) &&
        offset + bytesOf(input) <= space.state_bytes() + space.transient_bytes())
      end = place(input, offset);
  }
  return places;
}

} // namespace ingot
