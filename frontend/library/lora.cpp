#include "frontend/library/lora.h"

#include "frontend/library/arguments.h"

#include <ingot/functions.h>
#include <ingot/init.h>
#include <ingot/lora.h>
#include <ingot/nn.h>

#include <algorithm>
#include <cmath>

namespace ingot {

namespace {

thread_local const LoraOptions* innermostLora = nullptr;

} // namespace

detail::LoraRegion::LoraRegion(const LoraOptions& options, Here here)
    : options_(options), outer_(innermostLora) {
  const Call call("lora", here);
  call.needPositive("a rank", static_cast<double>(options.rank));
  call.needPositive("an alpha", options.alpha.value_or(1));
  innermostLora = &options_;
}

detail::LoraRegion::~LoraRegion() { innermostLora = outer_; }

Tensor library::adapted(const Scope& scope, const Tensor& x, const Tensor& y,
                        const std::optional<TensorSplit>& split) {
  if (!innermostLora)
    return y;
  const auto [rank, alpha] = *innermostLora;
  const double bound = 1 / std::sqrt(static_cast<double>(x.size(-1)));
  const Tensor a = scope.parameter(kAdapterA, {rank, x.size(-1)}, init::uniform(-bound, bound));
  const Tensor b = scope.parameter(kAdapterB, {y.size(-1), rank}, init::zeros());
  // B has the weight's first axis, and A its second.
  if (split)
    parallelize(split->axis % 2 == 0 ? b : a, *split);
  const Tensor low = nn::linear(x, a);
  return y + nn::linear(alpha ? low * (*alpha / static_cast<double>(rank)) : low, b);
}

void freezeAllButAdapters(Graph& graph, Here here) {
  const CallSite site(here);
  const std::vector<std::string> paths = graph.parameterPaths();
  if (std::ranges::none_of(paths, isAdapter))
    site.fail("the graph has no adapter; declare its linear layers inside `lora`");
  for (const std::string& path : paths) {
    if (!isAdapter(path))
      graph.freeze(path);
  }
}

} // namespace ingot
