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
    if (options.has("--top-p") || options.has("--stop"))
      refuse("--top-p and --stop need --sample N");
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
  // The KV cache is only as long as the sample can get, rounded up so that the compile cache serves
  // most prompts.
  constexpr int64_t kStep = 256;
  const int64_t prompt = std::ssize(promptTokens(options.prompt, model.tokenizer));
  const int64_t reach = prompt + options.sample.tokens;
  model.window = std::min(context ? *context : model.pretrained().context(),
                          (reach + kStep - 1) / kStep * kStep);
  if (model.window > model.setting("seq"))
    model.set("seq", std::to_string(*model.window));
  model.set("batch", "1");
  model.packsDocuments = false;
  Graph graph;
  DecoderOptions decoder = {.context = *model.window};
  // A short prompt has no use for the longer prefill, unless the text outgrows the context.
  if (prompt <= 2 * decoder.prefill.front() && reach <= decoder.context)
    decoder.prefill.resize(1);
  if (decoder.context > 1)
    model.addDecoder(graph, decoder);
  else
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
