// A convolutional net learns Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017): 60,000 pictures of
// clothes in ten classes. The argument is the folder of its four files, by default the one that
// Debian's package dataset-fashion-mnist installs.
#include <ingot/ingot.h>
#include <zlib.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

using namespace ingot;

namespace {

constexpr int64_t kSide = 28;
constexpr int64_t kClasses = 10;
/// Divides the training set and the test set.
constexpr int64_t kBatch = 100;
constexpr int kEpochs = 3;

/// The `count` bytes that follow the header of a compressed IDX file.
std::vector<uint8_t> readBytes(const std::string& path, int64_t header, int64_t count) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  std::vector<uint8_t> bytes(count);
  if (!file || gzseek(file.get(), header, SEEK_SET) != header ||
      gzread(file.get(), bytes.data(), count) != count)
    throw std::runtime_error("cannot read " + path + "; install dataset-fashion-mnist");
  return bytes;
}

struct Pictures {
  Pictures(const std::string& stem, int64_t count) {
    for (const uint8_t pixel : readBytes(stem + "-images-idx3-ubyte.gz", 16, count * kSide * kSide))
      images.push_back(pixel / 255.0F);
    for (const uint8_t label : readBytes(stem + "-labels-idx1-ubyte.gz", 8, count))
      labels.push_back(label);
  }

  Batch arrays() const { return {{"images", images}, {"labels", labels}}; }

  std::vector<float> images;
  std::vector<int32_t> labels;
};

Program compileNet() {
  Graph g;
  Tensor x = g.input("images", f32, {kBatch, kSide, kSide, 1});
  for (const int i : {0, 1}) {
    const Scope s = g.root() / "block" / i;
    x = maxPool(nn::conv(s / "conv", x, 32 << i, {.padding = 1, .bias = false}));
    x = relu(nn::batchNorm(s / "norm", x));
  }
  x = relu(nn::linear(g.root() / "hidden", reshape(x, {kBatch, -1}), 128));
  const Tensor logits = nn::linear(g.root() / "head", x, kClasses);
  g.output("logits", logits);
  g.minimize(crossEntropy(logits, g.input("labels", i32, {kBatch})), AdamW{});
  return compile(g);
}

/// Prediction normalises by the running statistics that training has gathered.
double accuracy(Trainer& trainer, const Pictures& pictures) {
  auto label = pictures.labels.begin();
  double right = 0;
  for (const Batch& batch : MemoryData(pictures.arrays(), trainer.program(), {.shuffle = false})) {
    const std::vector<float> logits = trainer.predict(batch).at("logits");
    for (auto row = logits.begin(); row != logits.end(); row += kClasses)
      right += std::max_element(row, row + kClasses) - row == *label++;
  }
  return right / static_cast<double>(pictures.labels.size());
}

} // namespace

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
  const Pictures training(folder + "/train", 60000);
  const Pictures test(folder + "/t10k", 10000);

  const Program program = compileNet();
  const MemoryData data(training.arrays(), program);
  const int64_t steps = kEpochs * data.size();
  Trainer trainer(
      program,
      {.seed = 1, .schedule = cosineSchedule({.rate = 2e-3, .warmup = 100, .steps = steps})});
  double reached = 0;
  for (int epoch = 1; epoch <= kEpochs; ++epoch) {
    train(trainer, data, {.steps = epoch * data.size()});
    reached = accuracy(trainer, test);
    std::printf("epoch %d: %.2f%% of the test set\n", epoch, 100 * reached);
  }
  return reached > 0.9 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
