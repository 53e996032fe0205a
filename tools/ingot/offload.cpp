#include "tools/ingot/offload.h"

#include <array>
#include <sstream>

namespace ingot::cli {

namespace {

/// The list is empty for the bare flag, and a configuration file may say true or false.
void addKinds(Offload& offload, const std::string& list) {
  if (list == "none" || list == "false") {
    offload = {};
  } else if (list == "all") {
    offload = {.optimizer = true, .gradients = true, .parameters = true, .activations = true};
  } else {
    const std::array kinds = {&offload.optimizer, &offload.gradients, &offload.parameters,
                              &offload.activations};
    std::istringstream names((list.empty() || list == "true" ? "optimizer,gradients" : list) + ",");
    try {
      for (std::string name; std::getline(names, name, ',');)
        *kinds.at(parseChoice(name, {"optimizer", "gradients", "parameters", "activations"})) =
            true;
    } catch (const InputError&) {
      throw InputError("must be all, none, or some of optimizer,gradients,parameters,activations");
    }
  }
}

} // namespace

std::vector<Flag> offloadFlags(CompileOptions& options) {
  return {
      {"--offload", "KINDS", "optimizer,gradients (if none is named), parameters, activations, all",
       [&options](const std::string& list) { addKinds(options.offload, list); }, Arity::optional},
      {"--host-arch", "NAME", "The CPU beside the GPU (default: this machine's)",
       text(options.hostArch)},
  };
}

} // namespace ingot::cli
