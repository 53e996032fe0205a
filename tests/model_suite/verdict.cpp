#include "tests/model_suite/verdict.h"

#include "tests/support/device.h"
#include "training/checkpoint/safetensors.h"

#include <fmt/format.h>
#include <ingot/import.h>
#include <ingot/ingot.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>

namespace ingot::test {
namespace {

/// In f32 a tensor's largest error is within this share of its largest element, or else within
/// twice PyTorch's own.
constexpr double kRelativeBound = 1e-4;
/// A gradient this far below the largest is zero but for rounding, as that of the keys' bias is.
constexpr double kVanishing = 1e-9;
/// In bf16, those of tests/published/precision.py: of the loss's error, and of all gradients' error
/// over that of autocast.
constexpr double kLossBound = 0.02;
constexpr double kAutocastFactor = 3;

template <class Element>
std::vector<Element> elementsOf(const Safetensors& file, const StoredTensor& tensor) {
  std::vector<Element> elements(tensor.bytes / sizeof(Element));
  file.read(tensor, 0, std::as_writable_bytes(std::span(elements)));
  return elements;
}

/// The loss, "gradient:NAME" or "buffer:NAME".
struct Result {
  std::string name;
  std::vector<float> exact, ours;

  bool isGradient() const { return name.starts_with("gradient:"); }

  double largest() const {
    return std::abs(std::ranges::max(exact, {}, [](float x) { return std::abs(x); }));
  }

  double errorAt(size_t i) const {
    const double error = std::abs(static_cast<double>(ours[i]) - exact[i]);
    return std::isnan(error) ? std::numeric_limits<double>::infinity() : error;
  }

  double largestError() const {
    double error = 0;
    for (size_t i = 0; i < exact.size(); ++i)
      error = std::max(error, errorAt(i));
    return error;
  }
};

float stepOnBatch(Trainer& trainer, const std::filesystem::path& folder) {
  const Safetensors file(folder / "batch.safetensors");
  std::vector<std::vector<std::byte>> memory;
  Batch batch;
  for (const TensorInfo& input : trainer.program().inputs()) {
    const StoredTensor& tensor = file.tensors().at(input.name);
    Feed& feed = batch.emplace_back(input.name, std::span<const float>());
    feed.dtype = tensor.dtype.value();
    feed.bytes = memory.emplace_back(elementsOf<std::byte>(file, tensor));
  }
  const StepResult step = trainer.step(batch);
  return step.skipped ? std::numeric_limits<float>::quiet_NaN() : step.loss;
}

std::vector<Result> resultsOf(Trainer& trainer, const std::filesystem::path& folder) {
  const float loss = stepOnBatch(trainer, folder);
  const std::vector<TensorInfo> parameters = trainer.program().parameters();
  const auto floats = [](const auto& x) { return std::vector<float>(x.begin(), x.end()); };
  const Safetensors file(folder / "exact.safetensors");
  std::vector<Result> results;
  for (const auto& [name, tensor] : file.tensors()) {
    std::string path = name.substr(name.find(':') + 1);
    std::ranges::replace(path, '.', '/');
    Result& result = results.emplace_back(Result{name, {}, {}});
    const bool isInteger = tensor.dtype == i32;
    result.exact =
        isInteger ? floats(elementsOf<int32_t>(file, tensor)) : elementsOf<float>(file, tensor);
    if (name == "loss")
      result.ours = {loss};
    else if (!result.isGradient())
      result.ours = isInteger ? floats(trainer.getIntegers(path)) : trainer.get(path);
    else if (std::ranges::count(parameters, path, &TensorInfo::name) > 0)
      result.ours = trainer.gradient(path);
    else
      result.ours.resize(result.exact.size());
    if (result.ours.size() != result.exact.size())
      throw Error(fmt::format("{} has {} elements, and {} in PyTorch", name, result.ours.size(),
                              result.exact.size()));
  }
  return results;
}

Verdict judgeInF32(const std::vector<Result>& results, const nlohmann::json& theirErrors,
                   bool isVerbose) {
  double largestGradient = 0;
  for (const Result& result : results)
    if (result.isGradient())
      largestGradient = std::max(largestGradient, result.largest());

  double worst = -1;
  int beyond = 0;
  std::string text, list;
  for (const Result& result : results) {
    const bool vanishes = result.isGradient() && result.largest() < kVanishing * largestGradient;
    const double scale = vanishes ? largestGradient : result.largest();
    const double error = result.largestError() / scale;
    const double theirs = theirErrors.at(result.name).get<double>() / scale;
    const double bound = std::max(kRelativeBound, 2 * theirs);
    const std::string line = fmt::format("{} {:.1e} (bound {:.1e})", result.name, error, bound);
    if (!(error <= bound)) {
      ++beyond;
      list += "\n    " + line;
    }
    if (error / bound > worst) {
      worst = error / bound;
      text = line;
    }
  }
  if (beyond == 0)
    return {Outcome::passed, text};
  const Result& loss = *std::ranges::find(results, "loss", &Result::name);
  return {Outcome::wrong,
          fmt::format("{}; {} of {} tensors; loss {} for {}{}", text, beyond, results.size(),
                      loss.ours[0], loss.exact[0], isVerbose ? list : "")};
}

Verdict judgeInBf16(const std::vector<Result>& results, double autocastError) {
  double squares = 0;
  for (const Result& result : results)
    for (size_t i = 0; result.isGradient() && i < result.exact.size(); ++i)
      squares += result.errorAt(i) * result.errorAt(i);
  const double factor = std::sqrt(squares) / autocastError;
  const double loss = std::ranges::find(results, "loss", &Result::name)->largestError();
  return {factor <= kAutocastFactor && loss <= kLossBound ? Outcome::passed : Outcome::wrong,
          fmt::format("gradients {:.2f} times autocast's error (bound {}), loss {:.4f} (bound {})",
                      factor, kAutocastFactor, loss, kLossBound)};
}

} // namespace

Verdict judge(const Trial& trial) {
  const std::filesystem::path archive = trial.folder / (trial.form + ".pt2");
  if (std::string reason; std::getline(std::ifstream(trial.folder / (trial.form + ".txt")), reason))
    return {Outcome::notExported, reason};

  Graph graph;
  Metadata metadata;
  try {
    const ImportedModule module = importModule(graph, archive, {.hasDistinctTensors = true});
    graph.minimize(module.loss(), SGD{.rate = 0});
    metadata = module.metadata;
  } catch (const InputError& error) {
    return {Outcome::refused, error.what()};
  }
  if (!trial.precision)
    return {Outcome::passed, "imported"};

  CompileOptions options = onTestDevice({.precision = *trial.precision});
  options.metadata = metadata;
  Trainer trainer(compile(graph, options), {.threads = 1});
  trainer.loadWeights(archive);
  const std::vector<Result> results = resultsOf(trainer, trial.folder);
  const auto errors = nlohmann::json::parse(std::ifstream(trial.folder / "errors.json"));
  return trial.precision == f32 ? judgeInF32(results, errors.at("f32"), trial.isVerbose)
                                : judgeInBf16(results, errors.at("bf16"));
}

} // namespace ingot::test
