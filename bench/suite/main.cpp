// Runs one case for bench/suite.py, or without arguments lists them all:
//
//   ingot-suite NAME SIZES SEED THREADS ROUND_SECONDS FOLDER [--profile]
//
// It writes the operands and the first call's results into the folder, as raw arrays, and prints
// their description and the time of a call as JSON. A profile of whole steps goes to stderr.

#include "bench/suite/case.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>

namespace ingot::suite {
namespace {

constexpr int kRounds = 5;

/// The best mean time of a call in a round, after a round of warm-up.
double bestSeconds(const std::function<void()>& call, double roundSeconds) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> means;
  for (int round = 0; round <= kRounds; ++round) {
    const Clock::time_point start = Clock::now();
    double seconds = 0;
    int calls = 0;
    for (; seconds < roundSeconds; ++calls) {
      call();
      seconds = std::chrono::duration<double>(Clock::now() - start).count();
    }
    means.push_back(seconds / calls);
  }
  return *std::min_element(means.begin() + 1, means.end());
}

/// The step keeps the result, and its gradient is a given tensor, as in PyTorch's `y.backward(dy)`.
/// Weight decay makes every gradient dense, as PyTorch's are.
void addStep(Case& c, const Tensor& result) {
  Tensor loss = result;
  if (result.rank() > 0) {
    const Tensor dy = c.data("cotangent", result.shape());
    loss = withDerivative(c.scope().full({}, 0), {result},
                          [&](const Tensor& g) { return std::vector{g * dy}; });
  }
  c.graph.minimize(loss, c.optimizer.value_or(SGD{.rate = 0, .weightDecay = 0.1}),
                   {.outputs = {"result"}});
}

class Runner {
public:
  Runner(Case& c, int threads, std::filesystem::path folder)
      : c_(c), trainer_(compile(c.graph, {.cache = false}), {.threads = threads}),
        folder_(std::move(folder)) {
    for (const Case::Declared& operand : c.operands) {
      if (operand.kind == "fed")
        batches_.front().emplace_back(operand.name, operand.reals);
      else if (operand.kind == "indices")
        trainer_.setIntegers(operand.name, operand.integers);
      else
        trainer_.set(operand.name, operand.reals);
    }
    batches_.back() = batches_.front();
    for (const std::string& path : c.graph.parameterPaths())
      if (std::ranges::find(c.operands, path, &Case::Declared::name) == c.operands.end())
        c.operands.push_back(
            {"parameter", path, c.graph.parameter(path).shape(), trainer_.get(path)});
  }

  void call() {
    if (c_.isForwardOnly) {
      outputs_ = trainer_.predict(batches_.front());
    } else if (c_.optimizer) {
      trainer_.step(batches_.front());
    } else {
      // The first of two micro-batches: the forward and the backward pass, and no update.
      trainer_.advance(batches_, 1);
      trainer_.abandonStep();
    }
  }

  /// Makes the first call. The "after" of a parameter is its gradient, or its value after a step.
  void writeArrays() {
    call();
    write("result", c_.isForwardOnly ? outputs_.at("result") : trainer_.output("result"));
    for (auto [kind, name, shape, reals, integers] : c_.operands) {
      const std::string path = name;
      std::ranges::replace(name, '/', '_');
      kind == "indices" ? write(name, integers) : write(name, reals);
      if (!c_.isForwardOnly && (kind == "tensor" || kind == "image" || kind == "parameter"))
        write(name + ".after", c_.optimizer ? trainer_.get(path) : trainer_.gradient(path));
    }
  }

  void profile() {
    if (c_.isForwardOnly)
      return;
    trainer_.step(batches_.front());
    trainer_.startProfile();
    bestSeconds([&] { trainer_.step(batches_.front()); }, 1e-3);
    Profile profile = trainer_.stopProfile();
    for (const ProfileRow& row : profile.kernels)
      if (row.part != StepPart::update || c_.optimizer)
        std::cerr << row.cost.milliseconds << " ms\t" << toString(row.part) << ' ' << row.kernel
                  << ' ' << row.shape << '\n';
  }

private:
  template <class Number> void write(const std::string& name, const std::vector<Number>& values) {
    std::ofstream file(folder_ / name, std::ios::binary);
    if (!file.write(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Number)))
      throw Error("cannot write " + (folder_ / name).string());
  }

  Case& c_;
  Trainer trainer_;
  std::filesystem::path folder_;
  std::vector<Batch> batches_ = std::vector<Batch>(2);
  Outputs outputs_;
};

void print(const Case& c, const Shape& result, double seconds) {
  std::cout << std::boolalpha << R"({"seconds":)" << seconds << R"(,"drawn":)" << c.hasDrawn
            << R"(,"forward_only":)" << c.isForwardOnly << R"(,"steps":)" << c.optimizer.has_value()
            << R"(,"random":)" << c.isRandom << R"(,"result":)" << toString(result)
            << R"(,"operands":[)";
  for (const char* comma = ""; const Case::Declared& operand : c.operands)
    std::cout << std::exchange(comma, ",") << R"([")" << operand.kind << R"(",")" << operand.name
              << R"(",)" << toString(operand.shape) << ']';
  std::cout << R"(],"settings":{)";
  for (const char* comma = ""; const auto& [name, value] : c.settings)
    std::cout << std::exchange(comma, ",") << '"' << name << R"(":)" << value;
  std::cout << "}}\n";
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 6 || !Cases::all().contains(arguments[0]))
    throw Error("give a case's name and five more arguments, as bench/suite.py does");
  Case c(arguments[1], std::stoul(arguments[2]));
  const Tensor result = Cases::all().at(arguments[0])(c);
  c.graph.output("result", result);
  if (!c.isForwardOnly)
    addStep(c, result);
  Runner runner(c, std::stoi(arguments[3]), arguments[5]);
  runner.writeArrays();
  print(c, result.shape(), bestSeconds([&] { runner.call(); }, std::stod(arguments[4])));
  if (arguments.back() == "--profile")
    runner.profile();
}

} // namespace
} // namespace ingot::suite

int main(int argc, char** argv) try {
  if (argc > 1)
    ingot::suite::run({argv + 1, argv + argc});
  else
    for (const auto& named : ingot::suite::Cases::all())
      std::cout << named.first << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
