// For a build without cuDNN's headers.

#include "runtime/base/warn.h"
#include "runtime/cuda/attentions.h"

namespace ingot::cuda {

class Attentions::Library {};

Attentions::Attentions(const format::Program& program, const Device& device,
                       Admission& /*admission*/)
    : device_(device) {
  if (program.spaces()->Get(0)->attention_bytes() > 0)
    note("attention runs on Ingot's own kernels, since this build had no headers of cuDNN; "
         "`--cudnn off` frees the workspace");
}

Attentions::~Attentions() = default;

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): the other build's is not.
bool Attentions::covers(const format::Attention& /*attention*/) const { return false; }

void Attentions::launch(const format::Attention& attention) const {
  device_.launchFallback(attention);
}

} // namespace ingot::cuda
