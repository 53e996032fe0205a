// Usage: define PROGRAM [GPU]. Compiles a model of the user's own, for the CPU or for that GPU.
#include <ingot/ingot.h>

#include <cstdio>

using namespace ingot;

int main(int argc, char** argv) {
  try {
    Graph graph;
    const Tensor hidden = tanh(nn::linear(graph.root() / "in", graph.input("x", f32, {4, 1}), 8));
    const Tensor error =
        nn::linear(graph.root() / "out", hidden, 1) - graph.input("y", f32, {4, 1});
    graph.minimize(mean(error * error), SGD{.rate = 0.1});
    CompileOptions options;
    if (argc > 2)
      options = {.device = DeviceKind::cuda, .arch = argv[2]};
    compile(graph, options).save(argv[1]);
    return 0;
  } catch (const Error& error) {
    std::puts(error.what());
    return 1;
  }
}
