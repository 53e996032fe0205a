#pragma once

#include "runtime/cuda/memory.h"
#include "runtime/ranks/world.h"

#include <memory>

namespace ingot::cuda {

/// NCCL's communicators, one for each of a program's groups. They must outlive every graph that
/// holds a collective, and all their work must be on one stream at a time.
class Collectives {
public:
  virtual ~Collectives() = default;

  virtual void enqueue(const format::Collective& collective, CUstream stream) = 0;
  /// Waits for the stream. If NCCL fails or the timeout passes, it makes the GPU give up every
  /// collective and throws an Error.
  virtual void wait(CUstream stream) = 0;
  /// Throws the Error of an earlier `wait` again.
  virtual void checkHealth() const = 0;
};

/// All ranks call it. Throws an InputError if NCCL is missing, or if two ranks have the same GPU.
std::unique_ptr<Collectives> connect(const format::Program& program, const World& world,
                                     const Context& context, const Arena& arena);

} // namespace ingot::cuda
