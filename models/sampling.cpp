#include "models/sampling.h"

#include "runtime/base/refuse.h"

#include <ingot/compile.h>

#include <algorithm>

namespace ingot::models {

void checkSampling(const ZooModel& model, const RunOptions& options,
                   std::optional<int64_t> context) {
  if (options.sample.tokens == 0) {
    if (options.has("--prompt") || options.has("--temperature") || options.has("--top-k"))
      refuse("--prompt, --temperature and --top-k need --sample N");
    return;
  }
  model.needText("--sample");
  if (!model.tokenizerFault.empty())
    refuse("{}; to sample text, give a --tokenizer", model.tokenizerFault);
  const std::vector<int32_t> ids = promptTokens(options.prompt, model.tokenizer);
  if (ids.empty())
    refuse("the tokenizer has no token for any of the prompt; give another --prompt");
  if (const int32_t largest = std::ranges::max(ids); largest >= model.vocabulary())
    refuse(
        "the prompt holds the {} {}, outside the model's vocabulary of {}; give another --prompt",
        model.tokenizer ? "token" : "byte", largest, model.vocabulary());
  if (const int64_t most = context ? *context : model.pretrained().context();
      std::ssize(ids) > most)
    refuse("the prompt has {} tokens, and {} is {}; shorten it", ids.size(),
           context ? "--seq" : "the model's context", most);
}

Program compileSampling(ZooModel model, const RunOptions& options, const CompileOptions& compile,
                        std::optional<int64_t> context) {
  // There is no KV cache, so each token costs a pass over the whole window. The window is therefore
  // only as long as the sample can get, rounded up so that the compile cache serves most prompts.
  constexpr int64_t kStep = 64;
  const int64_t reach =
      std::ssize(promptTokens(options.prompt, model.tokenizer)) + options.sample.tokens;
  model.window = std::min(context ? *context : model.pretrained().context(),
                          (reach + kStep - 1) / kStep * kStep);
  if (model.window > model.setting("seq"))
    model.set("seq", std::to_string(*model.window));
  model.set("batch", "1");
  model.packsDocuments = false;
  Graph graph;
  graph.output("logits", model.declare(graph).output);
  return ingot::compile(graph, compile);
}

std::string sampleText(Trainer& sampler, const ZooModel& model, const RunOptions& options) {
  SampleOptions sample = options.sample;
  if (sample.seed == 0)
    sample.seed = options.trainer.seed;
  if (model.tokenizer)
    std::ranges::copy(model.pretrained().stops(*model.tokenizer), std::back_inserter(sample.stops));
  return options.prompt + ingot::sampleText(sampler, options.prompt, model.tokenizer, sample);
}

} // namespace ingot::models
