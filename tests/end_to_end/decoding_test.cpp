// Decoding with a KV cache, against the forward pass over the whole text.

#include "tests/support/probe.h"
#include "tests/support/scratch_folder.h"

namespace ingot::test {
namespace {

constexpr int64_t kVocabulary = 50;
/// More than a CPU's two tiles of keys.
constexpr int64_t kContext = 200;

Ids textOf(int64_t length, uint32_t seed) {
  std::mt19937 engine(seed);
  Ids ids(length);
  for (int32_t& id : ids)
    id = static_cast<int32_t>(engine() % kVocabulary);
  return ids;
}

Ids firstOf(const Ids& text, int64_t length) { return {text.begin(), text.begin() + length}; }

/// A CPU with narrower vectors and no bf16 instructions, where this machine can run its code.
std::string narrowArch() {
#ifdef __x86_64__
  return isOnGpu() ? "" : "x86-64-v3";
#else
  return "";
#endif
}

/// On a CPU, the very bits.
testing::AssertionResult agree(std::span<const float> decoded, std::span<const float> whole,
                               DType precision) {
  const Values actual(decoded.begin(), decoded.end());
  const Values expected(whole.begin(), whole.end());
  return isOnGpu() ? near(actual, expected, 64 * unitRoundoff(precision))
                   : sameBits(actual, expected);
}

/// Two texts that grow unevenly, across tiles and up to the end of the context. `whole` has the
/// logits [2, kContext, kVocabulary] of `texts`.
void expectAgreement(Trainer& trainer, const std::vector<Ids>& texts, const Values& whole,
                     DType precision) {
  Decoder decoder(trainer);
  using Lengths = std::array<int64_t, 2>;
  for (const Lengths& lengths : {Lengths{1, 7},
                                 {2, 8},
                                 {3, 95},
                                 {60, 96},
                                 {61, 97},
                                 {62, 98},
                                 {192, 98},
                                 {193, 40},
                                 {kContext, 41}}) {
    const std::vector<Ids> cut = {firstOf(texts[0], lengths[0]), firstOf(texts[1], lengths[1])};
    const std::span<const float> logits = decoder.logits(cut);
    for (const int64_t row : {0, 1})
      EXPECT_TRUE(agree(logits.subspan(row * kVocabulary, kVocabulary),
                        std::span(whole).subspan(
                            ((row * kContext) + lengths[row] - 1) * kVocabulary, kVocabulary),
                        precision))
          << "at the length " << lengths[row];
  }
}

const std::vector<Ids> kTexts = {textOf(kContext, 1), textOf(kContext, 2)};

Ids bothTexts() {
  Ids ids = kTexts[0];
  ids.insert(ids.end(), kTexts[1].begin(), kTexts[1].end());
  return ids;
}

struct Case {
  const char* preset;
  DType precision;
};

class Decoding : public testing::TestWithParam<Case> {};

TEST_P(Decoding, GivesTheLogitsOfTheTrainingStep) {
  const auto [preset, precision] = GetParam();
  models::ZooModel model(preset);
  for (const auto& [key, value] : Metadata{{"layers", "2"},
                                           {"width", "48"},
                                           {"vocab", std::to_string(kVocabulary)},
                                           {"seq", std::to_string(kContext)},
                                           {"batch", "2"}})
    model.set(key, value);
  // With room for all tokens, training drops none.
  if (std::string_view(preset).starts_with("moe"))
    model.set("capacity_factor", "8");
  Graph g;
  const models::Task task = model.declare(g);
  g.output("logits", task.output);
  g.minimize(task.loss, SGD{.rate = 0.5}, {.outputs = {"logits"}});
  model.addDecoder(g, {.context = kContext, .batch = 2, .prefill = {40}});
  Trainer trainer(compile(g, onTestDevice({.precision = precision, .lossScaling = false})));
  const Ids ids = bothTexts();
  const Batch batch = {{"ids", ids}, {"labels", ids}};
  trainer.step(batch);
  trainer.setHyperparameter("rate", 0);
  trainer.step(batch);
  expectAgreement(trainer, kTexts, trainer.output("logits"), precision);
}

std::string nameOf(const testing::TestParamInfo<Case>& info) {
  const std::string preset = info.param.preset;
  return preset.substr(0, preset.find('-')) + "_" + std::string(toString(info.param.precision));
}

INSTANTIATE_TEST_SUITE_P(Zoo, Decoding,
                         testing::Values(Case{"gpt-tiny", f32}, Case{"gpt-tiny", bf16},
                                         Case{"llama-tiny", f16}, Case{"mistral-tiny", bf16},
                                         Case{"moe-tiny", f32}),
                         nameOf);
INSTANTIATE_TEST_SUITE_P(LongZoo, Decoding,
                         testing::Values(Case{"gpt-tiny", f16}, Case{"llama-tiny", f32},
                                         Case{"llama-tiny", bf16}, Case{"mistral-tiny", f32},
                                         Case{"moe-tiny", bf16}, Case{"qwen3-tiny", bf16},
                                         Case{"gemma2-tiny", f16}, Case{"gemma3-tiny", bf16},
                                         Case{"phi3-tiny", f32}, Case{"mixtral-tiny", f32},
                                         Case{"internlm-tiny", f32}, Case{"internlm-tiny", bf16}),
                         nameOf);

/// Written with no thought of a cache: sinusoidal positions, and ALiBi's bias.
Tensor ownModel(const Scope& s, const Tensor& ids) {
  const int64_t time = ids.size(1);
  const Tensor steps = cast(s.iota(time), f32);
  const Tensor column = reshape(steps, {time, 1});
  Tensor x = nn::embedding(s / "tokens", ids, kVocabulary, 24, {.initStd = 1}) +
             sin(column * exp(-cast(s.iota(24), f32)));
  const Tensor slopes = reshape(cast(s.iota(3) + 1, f32), {3, 1, 1}) * 0.01;
  x += nn::selfAttention(s / "attn", x,
                         {.heads = 3, .causal = true, .bias = slopes * (steps - column)});
  return 30 * tanh(nn::linear(s / "head", x, kVocabulary) / 30);
}

Trainer ownTrainer(const DecoderOptions& decoder, const CompileOptions& options = {}) {
  Graph g;
  g.output("logits", ownModel(g.root(), g.input("ids", i32, {2, kContext})));
  addDecoder(g, ownModel, decoder);
  return Trainer(compile(g, onTestDevice(options)));
}

TEST(OwnDecoding, NeedsNoChangeToTheModel) {
  for (const CompileOptions& options :
       {CompileOptions{.fusion = false, .bufferReuse = false},
        {.precision = bf16, .arch = narrowArch(), .fp32 = {"attn"}}}) {
    Trainer trainer = ownTrainer({.context = kContext, .batch = 2, .prefill = {40}}, options);
    expectAgreement(trainer, kTexts, trainer.predict({{"ids", bothTexts()}}).at("logits"),
                    options.precision);
  }
}

TEST(LongOwnDecoding, RunsFromAProgramFileUnderAnyPlan) {
  Graph g;
  const Tensor ids = g.input("ids", i32, {2, kContext});
  const Tensor logits = lora({.rank = 2}, [&] { return ownModel(g.root(), ids); });
  freezeAllButAdapters(g);
  g.output("logits", logits);
  g.minimize(crossEntropy(logits, ids), AdamW{.rate = 0.1});
  addDecoder(g,
             [](const Scope& s, const Tensor& x) {
               return lora({.rank = 2}, [&] { return ownModel(s, x); });
             },
             {.context = kContext, .batch = 2, .prefill = {40}});
  const uint64_t peak = compile(g, onTestDevice({.precision = bf16})).plan().peakBytes;
  for (const CompileOptions& options :
       {CompileOptions{.precision = bf16, .memoryBudget = peak - 1},
        {.precision = f16, .offload = {.optimizer = true, .parameters = true}},
        {.frozen = Frozen::bf16}}) {
    const ScratchFolder folder;
    compile(g, onTestDevice(options)).save(folder.path() / "model.ingot");
    Trainer trainer(Program::load(folder.path() / "model.ingot"));
    trainer.step({{"ids", bothTexts()}});
    expectAgreement(trainer, kTexts, trainer.predict({{"ids", bothTexts()}}).at("logits"),
                    options.precision);
  }
}

// A scale depends on all the tokens of a call.
TEST(LongOwnDecoding, InFp8AgreesWithinRounding) {
  models::ZooModel model("llama-tiny");
  model.set("layers", "1");
  model.set("batch", "1");
  Graph g;
  g.output("logits", model.declare(g).output);
  model.addDecoder(g, {.context = 64, .prefill = {16}});
  Trainer trainer(compile(g, onTestDevice({.precision = fp8})));
  const Ids text = textOf(64, 1);
  const Values whole = trainer.predict({{"ids", text}}).at("logits");
  Decoder decoder(trainer);
  for (const int64_t length : {16, 17}) {
    const std::span<const float> decoded = decoder.logits({{firstOf(text, length)}});
    const auto expected = whole.begin() + ((length - 1) * std::ssize(decoded));
    EXPECT_TRUE(near({decoded.begin(), decoded.end()},
                     Values(expected, expected + std::ssize(decoded)), 2 * unitRoundoff(fp8)));
  }
}

TEST(OwnDecoding, GoesOnFromItsCacheUntilTheWeightsChange) {
  Trainer trainer = ownTrainer({.context = kContext, .batch = 2, .prefill = {16}});
  Decoder decoder(trainer);
  const SampleOptions options = {.tokens = 5, .seed = 3};
  Ids text = firstOf(kTexts[0], 20);
  const Ids reply = sample(decoder, text, options);
  EXPECT_EQ(decoder.tokensComputed(), 24);
  text.insert(text.end(), reply.begin(), reply.end());
  text.push_back(7);
  const Ids second = sample(decoder, text, options);
  EXPECT_EQ(decoder.tokensComputed(), 30);
  EXPECT_EQ(second, sample(trainer, text, options));

  sample(decoder, text, {.tokens = 1});
  trainer.set("attn/qkv/bias", Values(72, 1));
  sample(decoder, text, {.tokens = 1});
  EXPECT_EQ(decoder.tokensComputed(), 30 + (2 * 26));

  // A prompt's sample does not depend on what is decoded beside it, even past the context.
  const std::vector<Ids> prompts = {firstOf(kTexts[0], kContext - 2), {4}, firstOf(kTexts[1], 33)};
  const std::vector<Ids> samples = sampleBatch(decoder, prompts, {.tokens = 5, .temperature = 0});
  for (size_t i = 0; i < prompts.size(); ++i)
    EXPECT_EQ(samples[i], sample(trainer, prompts[i], {.tokens = 5, .temperature = 0}));
}

TEST(OwnDecoding, RecoversFromWeightsThatWereNotFinite) {
  Trainer trainer = ownTrainer({.context = kContext, .prefill = {3}});
  const Ids prompt = firstOf(kTexts[0], 3);
  const Ids before = sample(trainer, prompt, {.tokens = 3});
  trainer.set("attn/qkv/bias", Values(72, NAN));
  EXPECT_TRUE(mentions(errorOf<Error>([&] { sample(trainer, firstOf(kTexts[1], 12)); }), {"NaN"}));
  trainer.set("attn/qkv/bias", Values(72, 0));
  EXPECT_EQ(sample(trainer, prompt, {.tokens = 3}), before);
}

TEST(OwnDecoding, IsRefusedAtTheLineThatMixesPositions) {
  const auto errorFor = [](const std::function<Tensor(const Scope&, const Tensor&)>& mix) {
    Graph g;
    const auto model = [&](const Scope& s, const Tensor& ids) {
      return mix(s, nn::embedding(s / "tokens", ids, 8, 8));
    };
    return errorOf([&] { addDecoder(g, model, {.context = 8}); });
  };
  const auto centre = [](const Scope&, const Tensor& x) { return x - mean(x, keep(1)); };
  const std::string line = "decoding_test.cpp:" + std::to_string(__LINE__ - 1);
  EXPECT_TRUE(mentions(errorFor(centre), {line, "mixes the positions"}));
  EXPECT_TRUE(mentions(
      errorFor([](const Scope& s, const Tensor& x) { return nn::selfAttention(s / "attn", x); }),
      {"this attention in attn", "only causal attention"}));
  for (const std::string& error :
       {errorFor([](const Scope&, const Tensor& x) { return transpose(x); }),
        errorFor([](const Scope& s, const Tensor& x) { return cumsum(s, x, 1); }),
        errorFor([](const Scope& s, const Tensor& x) {
          return nn::conv(s / "conv", pad(x, 1, 2, 0), 8);
        }),
        errorFor([](const Scope& s, const Tensor& x) { return nn::gru(s / "gru", x, 8).output; })})
    EXPECT_TRUE(mentions(error, {"mixes the positions"}));
}

TEST(OwnDecoding, PassesTheCompilersOwnChecks) {
  Graph g;
  addDecoder(g, ownModel, {.context = 12, .batch = 2, .prefill = {5}});
  for (const DType precision : {f32, bf16})
    EXPECT_NO_THROW(compile(g, onTestDevice({.precision = precision, .verifyPasses = true})));
}

// The product with more rows, which takes the tiled kernel, is the oracle.
TEST(FewRows, HaveTheBitsOfMany) {
  constexpr int64_t kMany = 40;
  for (const CompileOptions& options : {CompileOptions{},
                                        {.precision = bf16},
                                        {.precision = f16},
                                        {.precision = bf16, .arch = narrowArch()}}) {
    const DType precision = options.precision;
    Graph g;
    const Tensor x = g.input("x", f32, {2, kMany, 211});
    const Tensor weights = g.input("w", f32, {2, 131, 211});
    const Tensor straight = g.input("straight", f32, {2, 211, 131});
    for (const int64_t rows : {int64_t{1}, int64_t{3}, kMany}) {
      const Tensor few = slice(x, 1, 0, rows);
      const Tensor both =
          concat({matmul(few, transpose(weights)), tanh(matmul(few, straight))}, -1);
      g.output(std::to_string(rows), transpose(both, 0, 1));
    }
    Trainer trainer(compile(g, onTestDevice(options)));
    const Values numbers = randomValues(elementCount(weights.shape()), 1);
    const Outputs outputs = trainer.predict(
        {{"x", randomValues(elementCount(x.shape()), 2)}, {"w", numbers}, {"straight", numbers}});
    for (const char* rows : {"1", "3"})
      EXPECT_TRUE(agree(outputs.at(rows),
                        std::span(outputs.at(std::to_string(kMany))).first(outputs.at(rows).size()),
                        precision));
  }
}

// The same attention by a mask is the oracle. Keys that no query sees must not be read.
TEST(AttentionWithAPast, IsCausalFromThatKeyOnAndSkipsLaterTiles) {
  constexpr int64_t kKeys = 400;
  const Ids past = {0, 101};
  for (const auto& [queries, precision] :
       {std::pair<int64_t, DType>{1, f32}, {1, bf16}, {3, f16}, {100, bf16}}) {
    Graph g;
    const Tensor q = g.input("q", f32, {2, queries, 4, 16});
    const Tensor kv = g.input("kv", f32, {2, kKeys, 2, 16});
    const Tensor before = g.input("past", i32, {2});
    const Tensor lastSeen =
        reshape(before, {2, 1, 1, 1}) + reshape(g.root().iota(queries), {-1, 1});
    g.function("past", {{"y", attention(g.root(), q, kv, kv, {.causal = true, .past = before})}});
    g.function("mask",
               {{"y", attention(g.root(), q, kv, kv, {.mask = g.root().iota(kKeys) <= lastSeen})}});
    Trainer trainer(compile(g, onTestDevice({.precision = precision})));
    const Values asked = randomValues(elementCount(q.shape()), 1);
    Values keys = randomValues(elementCount(kv.shape()), 2);
    const Batch batch = {{"q", asked}, {"kv", keys}, {"past", past}};
    const Values expected = trainer.call("mask", batch).at("y");
    keys.back() = keys[(kKeys * 32) - 1] = NAN;
    EXPECT_TRUE(agree(trainer.call("past", batch).at("y"), expected, precision)) << queries;
  }
}

TEST(Decoding, AModelUnderOtherPathsThanInTrainingIsRefused) {
  const auto model = [](const char* head, const Scope& s, const Tensor& ids) {
    return nn::linear(s / head, nn::embedding(s / "table", ids, kVocabulary, 4), kVocabulary,
                      {.bias = false});
  };
  for (const bool decodes : {true, false}) {
    Graph g;
    const Tensor ids = g.input("ids", i32, {1, 4});
    g.minimize(crossEntropy(model("head", g.root(), ids), ids), SGD{});
    if (decodes)
      addDecoder(g, std::bind_front(model, "haed"), {.context = 4});
    else
      g.function("f", {{"logits", model("haed", g.root().reuse("f"), ids)}});
    EXPECT_TRUE(
        mentions(errorOf([&] { compile(g); }), {"decoding_test.cpp", "no 'haed/weight' to reuse"}));
    g.freeze("haed");
    EXPECT_NO_THROW(compile(g));
  }
}

} // namespace
} // namespace ingot::test
