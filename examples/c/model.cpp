// Compiles the model that train.c runs: a small network that fits a curve.
#include <ingot/ingot.h>

#include <cstdio>

using namespace ingot;

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: c_model PROGRAM\n", stderr);
    return 2;
  }
  Graph g;
  const Tensor hidden = tanh(nn::linear(g.root() / "hidden", g.input("x", f32, {32, 1}), 32));
  const Tensor curve = nn::linear(g.root() / "head", hidden, 1);
  g.output("curve", curve);
  g.minimize(mse(curve, g.input("y", f32, {32, 1})), AdamW{.rate = 2e-2});
  compile(g).save(argv[1]);
}
