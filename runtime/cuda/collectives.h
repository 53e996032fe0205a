#pragma once

#include "runtime/cuda/memory.h"
#include "runtime/cuda/streams.h"
#include "runtime/ranks/world.h"

#include <memory>

namespace ingot::cuda {

/// NCCL's communicators, one for each of a program's groups and lanes. They must outlive every
/// graph that holds a collective, and the work of each must be on one stream at a time.
class Collectives {
public:
  virtual ~Collectives() = default;

  virtual void enqueue(const format::Collective& collective, CUstream stream) = 0;
  /// Starts one end of a message between two stages, in its lane; see runtime/base/lanes.h.
  virtual void enqueue(const Posting& posting, int lane, CUstream stream) = 0;
  /// Waits for the stream. If NCCL fails or the timeout passes, it makes the GPU give up every
  /// collective and throws an Error.
  virtual void wait(CUstream stream) = 0;
  /// As `wait`, for an event.
  virtual void wait(CUevent event) = 0;
  /// Throws the Error of an earlier `wait` again.
  virtual void checkHealth() const = 0;
};

/// All ranks call it. It starts each collective once on whatever the arena holds, since NCCL
/// connects and allocates at the first use, which a capture must not be. Throws an InputError if
/// NCCL is missing, or if two ranks have the same GPU.
std::unique_ptr<Collectives> connect(const format::Program& program, const World& world,
                                     const Context& context, const Arena& arena,
                                     const Streams& streams);

} // namespace ingot::cuda
