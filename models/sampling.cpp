#include "models/sampling.h"

#include "runtime/base/refuse.h"

#include <ingot/compile.h>

#include <algorithm>

namespace ingot::models {

namespace {

void checkTokenizer(const ZooModel& model) {
  if (!model.tokenizerFault.empty())
    refuse("{}; to sample text, give a --tokenizer", model.tokenizerFault);
}

ChatFormat chatFormatOf(const ZooModel& model) {
  if (!model.tokenizer)
    refuse("a chat needs a tokenizer with a chat template; give --tokenizer and --chat-template");
  return ChatFormat(*model.tokenizer);
}

std::vector<ChatMessage> systemMessages(const RunOptions& options) {
  if (options.system.empty())
    return {};
  return {{"system", options.system}};
}

std::vector<int32_t> promptOf(const ZooModel& model, const RunOptions& options) {
  if (!options.chat)
    return promptTokens(options.prompt, model.tokenizer);
  if (options.prompt.empty())
    refuse("--chat needs the user's message as --prompt; `ingot chat` reads messages as they come");
  std::vector<ChatMessage> messages = systemMessages(options);
  messages.push_back({"user", options.prompt});
  return chatFormatOf(model).prompt(messages);
}

SampleOptions samplingOf(const ZooModel& model, const RunOptions& options) {
  SampleOptions sample = options.sample;
  if (sample.seed == 0)
    sample.seed = options.trainer.seed;
  if (model.tokenizer)
    std::ranges::copy(model.pretrained().stops(*model.tokenizer), std::back_inserter(sample.stops));
  return sample;
}

Program compileDecoder(ZooModel model, const DecoderOptions& decoder,
                       const CompileOptions& compile) {
  model.window = decoder.context;
  if (model.window > model.setting("seq"))
    model.set("seq", std::to_string(*model.window));
  model.set("batch", "1");
  model.packsDocuments = false;
  Graph graph;
  if (decoder.context > 1)
    model.addDecoder(graph, decoder);
  else
    graph.output("logits", model.declare(graph).output);
  return ingot::compile(graph, compile);
}

} // namespace

void checkSampling(const ZooModel& model, const RunOptions& options,
                   std::optional<int64_t> context) {
  if (!options.system.empty() && !options.chat)
    refuse("--system needs --chat");
  if (options.sample.tokens == 0) {
    if (options.chat)
      refuse("--chat needs --sample N; chats in --data need no flag");
    if (options.has("--prompt") || options.has("--temperature") || options.has("--top-k"))
      refuse("--prompt, --temperature and --top-k need --sample N");
    if (options.has("--top-p") || options.has("--stop"))
      refuse("--top-p and --stop need --sample N");
    return;
  }
  model.needText("--sample");
  checkTokenizer(model);
  const std::vector<int32_t> ids = promptOf(model, options);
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
  const int64_t prompt = std::ssize(promptOf(model, options));
  const int64_t reach = prompt + options.sample.tokens;
  DecoderOptions decoder = {.context = std::min(context ? *context : model.pretrained().context(),
                                                (reach + kStep - 1) / kStep * kStep)};
  // Rotary positions may depend on whether the cache outgrows the original context.
  const Metadata settings = model.settings();
  if (const auto scaling = settings.find("rope_scaling");
      scaling != settings.end() && scaling->second == "longrope" &&
      reach <= model.setting("rope_original_seq"))
    decoder.context = std::min(decoder.context, model.setting("rope_original_seq"));
  // A short prompt has no use for the longer prefill, unless the text outgrows the context.
  if (prompt <= 2 * decoder.prefill.front() && reach <= decoder.context)
    decoder.prefill.resize(1);
  return compileDecoder(std::move(model), decoder, compile);
}

Program compileChat(const ZooModel& model, const CompileOptions& compile,
                    std::optional<int64_t> context) {
  // Models' own contexts reach 128K tokens, whose KV cache would outweigh the weights.
  constexpr int64_t kDefaultContext = 4096;
  checkTokenizer(model);
  chatFormatOf(model);
  return compileDecoder(
      model, {.context = context.value_or(std::min(model.pretrained().context(), kDefaultContext))},
      compile);
}

Chat startChat(Decoder& decoder, const ZooModel& model, const RunOptions& options) {
  Chat chat(decoder, model.tokenizer.value(), samplingOf(model, options));
  chat.messages = systemMessages(options);
  return chat;
}

std::string sampleText(Trainer& sampler, const ZooModel& model, const RunOptions& options) {
  if (!options.chat)
    return options.prompt +
           ingot::sampleText(sampler, options.prompt, model.tokenizer, samplingOf(model, options));
  Decoder decoder(sampler);
  return startChat(decoder, model, options).say(options.prompt).text;
}

} // namespace ingot::models
