// Prints the tokens that a Hugging Face folder decodes greedily with a KV cache, for a model that
// has no tokenizer.
//
// Usage: published-greedy FOLDER CONTEXT TOKEN...

#include <ingot/ingot.h>

#include <cstdio>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  using namespace ingot;
  try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    const int64_t context = std::stoll(arguments.at(1));
    std::vector<int32_t> prompt;
    for (size_t i = 2; i < arguments.size(); ++i)
      prompt.push_back(std::stoi(arguments[i]));
    Graph graph;
    models::ModelChoice{.name = arguments[0], .seq = context}.model().addDecoder(
        graph, {.context = context, .prefill = {4}});
    Trainer trainer(compile(graph));
    trainer.loadWeights(arguments[0]);
    for (const int32_t token :
         sample(trainer, prompt, {.tokens = context - std::ssize(prompt), .temperature = 0}))
      std::printf("%d\n", token);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
