// Times Ingot's prefill and greedy decoding of a Hugging Face folder for decoding.py, and how fast
// as many threads can read as much memory.
//
// Usage: bench-decoding FOLDER f32|bf16 THREADS PROMPT TOKENS

#include <ingot/ingot.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <thread>

namespace {

using namespace ingot;

double secondsOf(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// In GB/s, by the C library's vectorised search for a byte that is not there; the best of five.
double readBandwidth(size_t bytes, int threads) {
  const std::vector<char> memory(bytes, 1);
  const size_t share = bytes / threads;
  std::atomic<int> found = 0;
  double best = 0;
  for (int trial = 0; trial < 5; ++trial) {
    const double seconds = secondsOf([&] {
      std::vector<std::jthread> readers;
      readers.reserve(threads);
      for (int i = 0; i < threads; ++i)
        readers.emplace_back(
            [&, i] { found += std::memchr(&memory[i * share], 0, share) ? 1 : 0; });
    });
    best = std::max(best, static_cast<double>(bytes) / seconds / 1e9);
  }
  return best;
}

void measure(const std::vector<std::string>& arguments) {
  const std::string& folder = arguments[1];
  const DType precision = arguments[2] == "bf16" ? bf16 : f32;
  const int threads = std::stoi(arguments[3]);
  const int64_t prompt = std::stoll(arguments[4]);
  const int64_t tokens = std::stoll(arguments[5]);

  Graph graph;
  models::ModelChoice{.name = folder}.model().addDecoder(graph,
                                                         {.context = std::max(prompt, tokens)});
  Trainer trainer(compile(graph, {.precision = precision}),
                  {.threads = threads, .keepOriginals = false});
  trainer.loadWeights(folder);

  std::vector<int32_t> ids(prompt);
  std::iota(ids.begin(), ids.end(), 0);
  // Each call of `sample` starts from an empty cache.
  const auto prefill = [&] { sample(trainer, ids, {.tokens = 1, .temperature = 0}); };
  const auto decode = [&] {
    sample(trainer, std::span(ids).first(1), {.tokens = tokens, .temperature = 0});
  };
  prefill();
  const double prefilled = static_cast<double>(prompt) / secondsOf(prefill);
  const double decoded = static_cast<double>(tokens) / secondsOf(decode);
  const uint64_t weights = trainer.program().plan().parts.weights;
  std::printf(R"({"prefill": %g, "decode": %g, "weights_read": %g, "bandwidth": %g})"
              "\n",
              prefilled, decoded, decoded * static_cast<double>(weights) / 1e9,
              readBandwidth(weights, threads));
}

} // namespace

int main(int count, char** words) {
  try {
    if (count != 6)
      throw InputError("usage: bench-decoding FOLDER f32|bf16 THREADS PROMPT TOKENS");
    measure({words, words + count});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
