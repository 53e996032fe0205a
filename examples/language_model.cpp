// A small byte-level language model in mixed precision. Usage: language_model TEXT_FILE
#include <ingot/ingot.h>

#include <cstdio>
#include <string>
#include <vector>

using namespace ingot;

namespace {

constexpr int64_t kVocabulary = 256;
constexpr int64_t kWidth = 64;
constexpr int64_t kTime = 64;
constexpr int64_t kSteps = 200;

Tensor block(Scope s, Tensor x) {
  Tensor h = fp32([&] { return nn::rmsNorm(s / "norm1", x); });
  x += nn::selfAttention(s / "attn", h,
                         {.heads = 4, .causal = true, .rotary = true, .dropout = 0.1});
  return x + recompute([&] { return nn::swiGlu(s / "mlp", nn::rmsNorm(s / "norm2", x), 128); });
}

/// The logits of the next byte after each of "ids" [batch, time].
Tensor model(Graph& g, int64_t batch) {
  const Tensor ids = g.input("ids", i32, {batch, kTime});
  Tensor x = nn::embedding(g.root() / "tokens", ids, kVocabulary, kWidth);
  for (int i = 0; i < 2; ++i)
    x = block(g.root() / "block" / i, x);
  return nn::linear(g.root() / "head", nn::rmsNorm(g.root() / "norm", x), kVocabulary);
}

void printSample(const Trainer& trained) {
  Graph g;
  g.output("logits", model(g, 1));
  Trainer predictor(compile(g));
  predictor.copyParameters(trained);
  const std::vector<int32_t> prompt{'T', 'h', 'e', ' '};
  const std::vector<int32_t> bytes = sample(predictor, prompt, {.tokens = 200, .topK = 5});
  std::printf("The %s\n", std::string(bytes.begin(), bytes.end()).c_str());
}

/// Returns whether the model has learnt something that holds for text it never saw.
bool trainOn(const char* file) {
  Graph g;
  const Tensor logits = model(g, 8);
  g.minimize(crossEntropy(logits, g.input("labels", i32, {8, kTime})), AdamW{.clip = 1});

  const Program program = compile(g, {.precision = f16, .memoryBudget = 1_GiB});
  const TextData text(file, program, {.heldOut = 0.1});
  const Schedule schedule = cosineSchedule({.rate = 1e-2, .warmup = 20, .steps = kSteps});
  Trainer trainer(program, {.seed = 1, .schedule = schedule});
  const double before = validate(trainer, text.heldOut()).loss;
  const auto report = [](const StepReport& step) {
    if (step.step % 50 == 0)
      std::printf("step %3d  loss %.3f\n", static_cast<int>(step.step), step.loss);
  };
  train(trainer, text, {.steps = kSteps, .onStep = report});
  const double after = validate(trainer, text.heldOut()).loss;

  std::printf("held-out loss: %.3f before, %.3f after\n", before, after);
  printSample(trainer);
  return after < before / 2;
}

} // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fprintf(stderr, "usage: language_model TEXT_FILE\n");
    return 2;
  }
  try {
    return trainOn(argv[1]) ? 0 : 1;
  } catch (const InputError& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
