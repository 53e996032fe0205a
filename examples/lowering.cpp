// The model that docs/architecture.md follows through the compiler.
// Usage: lowering FOLDER [cuda]. It writes the dumps and the kernels into the folder.
#include <ingot/ingot.h>

#include <cstdio>

using namespace ingot;

int main(int argc, char** argv) {
  if (argc < 2) {
    std::puts("usage: lowering FOLDER [cuda]");
    return 2;
  }
  Graph g;
  const Tensor x = g.input("x", f32, {64, 32});
  const Tensor h = tanh(nn::linear(g.root() / "dense", x, 16, {.bias = false}));
  g.minimize(sum(h), SGD{.rate = 0.1});

  CompileOptions options = {.precision = bf16, .arch = "x86-64-v3", .dumpIr = argv[1]};
  if (argc > 2) {
    options.device = DeviceKind::cuda;
    options.arch = "sm_90a";
  }
  compile(g, options);
}
