// Takes the place of collectives.cpp and nccl.cpp in a build without NCCL's header.

#include "runtime/base/refuse.h"
#include "runtime/cuda/collectives.h"

namespace ingot::cuda {

std::unique_ptr<Collectives> connect(const format::Program& /*program*/, const World& /*world*/,
                                     const Context& /*context*/, const Arena& /*arena*/,
                                     const Streams& /*streams*/) {
  refuse(
      "cannot use several GPUs: this build of Ingot has no NCCL; build it with NCCL 2.18 or later");
}

} // namespace ingot::cuda
