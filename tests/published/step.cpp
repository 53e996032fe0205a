// Runs one training step of a Hugging Face folder for the checks that need what no command
// prints. Prints the loss, and writes OUT/logits as raw f32, and the gradients as the weights of
// the folder OUT/gradients.
//
// Usage: published-step FOLDER TOKENS.bin SEQ f32|bf16|f16 rounded|fp32 OUT
// The fifth argument is for the residual stream. The tokens are int32, and all are one batch.

#include <ingot/ingot.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <vector>

namespace {

using namespace ingot;

std::vector<int32_t> readTokens(const std::filesystem::path& file) {
  std::vector<int32_t> tokens(std::filesystem::file_size(file) / sizeof(int32_t));
  std::ifstream(file, std::ios::binary)
      .read(reinterpret_cast<char*>(tokens.data()),
            static_cast<std::streamsize>(std::span(tokens).size_bytes()));
  return tokens;
}

models::LlamaResult resultOf(Graph& graph, const Pretrained& model, const Shape& shape) {
  const Tensor ids = graph.input("ids", i32, shape);
  const auto withoutDropout = [](auto config) {
    config.set("dropout", "0");
    return config;
  };
  if (model.family == "gpt")
    return {models::gpt(graph.root(), ids, withoutDropout(model.config<models::GptConfig>())), {}};
  return models::llama(graph.root(), ids, withoutDropout(model.config<models::LlamaConfig>()));
}

void run(const std::vector<std::string>& arguments) {
  const std::filesystem::path folder = arguments.at(0);
  const std::vector<int32_t> tokens = readTokens(arguments.at(1));
  const int64_t seq = std::stoll(arguments.at(2));
  const std::string& precision = arguments.at(3);
  const CompileOptions options = {.precision = precision == "bf16"  ? bf16
                                               : precision == "f16" ? f16
                                                                    : f32,
                                  .fp32Residuals = arguments.at(4) == "fp32"};
  const std::filesystem::path out = arguments.at(5);

  const Pretrained model = readPretrained(folder);
  const Shape shape = {(std::ssize(tokens) - 1) / seq, seq};
  Graph graph;
  const auto [logits, balancingLoss] = resultOf(graph, model, shape);
  // Only `predict` gives the logits, so the step has the fused loss of `ingot train`.
  graph.output("logits", logits);
  const Tensor entropy = crossEntropy(logits, graph.input("labels", i32, shape));
  graph.minimize(balancingLoss.defined() ? entropy + balancingLoss : entropy, SGD{.rate = 0});
  Trainer trainer(compile(graph, options));
  trainer.loadWeights(folder);

  const std::span ids = std::span(tokens).first(tokens.size() - 1);
  const std::vector<float> values = trainer.predict({{"ids", ids}}).at("logits");
  std::ofstream(out / "logits", std::ios::binary)
      .write(reinterpret_cast<const char*>(values.data()),
             static_cast<std::streamsize>(std::span(values).size_bytes()));

  // In f16 the loss scale falls until nothing overflows.
  StepResult step;
  do
    step = trainer.step({{"ids", ids}, {"labels", std::span(tokens).subspan(1)}});
  while (step.skipped);
  std::printf("%.9g\n", step.loss);
  // An export puts them under transformers' names, in its layouts.
  for (const std::string& path : graph.parameterPaths())
    trainer.set(path, trainer.gradient(path));
  trainer.save(out / "checkpoint");
  exportPretrained(model, out / "checkpoint", out / "gradients");
}

} // namespace

int main(int argc, char** argv) {
  try {
    run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
