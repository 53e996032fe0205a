#include "tests/opinfo/verdict.h"

#include "importer/calls/op.h"
#include "importer/forward.h"
#include "tests/support/tolerance.h"

#include <fmt/format.h>
#include <ingot/error.h>
#include <ingot/grad.h>
#include <ingot/ops.h>

#include <numeric>

namespace ingot::test {
namespace {

using importer::Value;
using Outcome = Verdict::Outcome;

constexpr importer::Op kInput{"input"};
/// No op is composed of a longer chain of primitives.
constexpr int64_t kRoundings = 16;

/// The elements of a tensor whose axes are reversed.
Numbers transposed(const Numbers& numbers, const Shape& shape) {
  Numbers moved(numbers.size());
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    int64_t place = 0;
    int64_t rest = i;
    for (auto size = shape.rbegin(); size != shape.rend(); rest /= *size++)
      place = (place * *size) + (rest % *size);
    moved[place] = numbers[i];
  }
  return moved;
}

/// A sample in a graph of its own.
class Imported {
public:
  Imported(const Sample& sample, const Trial& trial) {
    for (size_t i = 0; i < sample.inputs.size(); ++i)
      declare(sample.inputNames[i], sample.program.graph.metaOf(sample.inputNames[i]),
              sample.inputs[i], trial);
    importer::Weights weights(graph, context_);
    wanted = traceForward(context_, weights, *sample.archive, sample.program, values_).tensors;
    if (!sample.gradients.empty())
      addGradients(sample);
  }

  Graph graph;
  Inputs inputs;
  /// The results that have elements, and then the gradients.
  std::vector<Tensor> wanted;

private:
  void declare(const std::string& name, const pt2::TensorMeta& meta, const Numbers& numbers,
               const Trial& trial) {
    Value value = Value::empty(meta.shape);
    const bool isConstant = trial.hasConstants && numbers.size() == 1;
    if (!numbers.empty()) {
      const DType dtype = pt2::dtypeOf(meta.type);
      if (dtype == i32 &&
          std::ranges::any_of(numbers, [](double x) { return std::abs(x) > INT32_MAX; }))
        throw InputError("an input does not fit in 32 bits");
      Shape shape = meta.shape;
      importer::Order order = importer::naturalOrder(shape.size());
      if (trial.isPermuted) {
        std::ranges::reverse(shape);
        std::ranges::reverse(order);
      }
      inputs[name] = {dtype, trial.isPermuted ? transposed(numbers, meta.shape) : numbers};
      value = Value(isConstant ? graph.root().full(shape, numbers[0], dtype)
                               : graph.input(name, dtype, shape),
                    order);
    }
    values_[name] = context_.adopt(kInput, value);
    context_.calls.back().dependsOnInputs = context_.calls.back().mayHaveGradient = !isConstant;
  }

  void addGradients(const Sample& sample) {
    Tensor total = graph.root().full({}, 0);
    for (size_t i = 0; const Sample::Result& result : sample.results) {
      const std::vector<float> weights(result.cotangent.begin(), result.cotangent.end());
      if (weights.empty())
        continue;
      if (const Tensor& y = wanted.at(i++); result.isFloat)
        total = total + sum(y * graph.root().constant(y.shape(), weights));
    }
    std::vector<Tensor> variables;
    for (const Sample::Gradient& gradient : sample.gradients) {
      variables.push_back(values_.at(sample.inputNames[gradient.input]).stored());
      // `grad` refuses a variable that is not used.
      total = total + (0 * sum(variables.back()));
    }
    for (size_t i = 0; const Tensor& gradient : grad(total, variables)) {
      const Value& input = values_.at(sample.inputNames[sample.gradients[i++].input]);
      wanted.push_back(Value(gradient, input.order()).whole());
    }
  }

  importer::Context context_{graph.root()};
  std::map<std::string, Value> values_;
};

bool isSame(double a, double b) {
  return static_cast<float>(a) == static_cast<float>(b) || (std::isnan(a) && std::isnan(b));
}

/// Why `ours` is not within `bound` of the exact numbers, nor within twice PyTorch's own error in
/// f32; empty if it is. What is not finite must be the same, but a gradient of NaN binds nothing.
std::string difference(Numbers ours, Expected theirs, double bound, bool isGradient) {
  if (ours.size() != theirs.exact.size())
    return fmt::format("{} elements for {}", ours.size(), theirs.exact.size());
  size_t worst = 0;
  for (size_t i = 0; i < ours.size(); ++i) {
    double& exact = theirs.exact[i];
    double& single = theirs.single[i];
    if (!std::isfinite(ours[i]) || !std::isfinite(single) || !std::isfinite(exact)) {
      if (!isSame(ours[i], single) && !isSame(ours[i], exact) &&
          !(isGradient && std::isnan(single)))
        return fmt::format("[{}] is {} for {}", i, ours[i], exact);
      ours[i] = exact = single = 0;
    }
    if (std::abs(ours[i] - exact) > std::abs(ours[worst] - theirs.exact[worst]))
      worst = i;
  }
  // The samples' numbers are of the order of 1, so what is far smaller has cancelled.
  const double error = relativeError(ours, theirs.exact, 1);
  bound = std::max(bound, 2 * relativeError(theirs.single, theirs.exact, 1));
  return error <= bound ? ""
                        : fmt::format("has an error of {:.1e} (bound {:.1e}); [{}] is {} for {}",
                                      error, bound, worst, ours[worst], theirs.exact[worst]);
}

/// Both sides have drawn their own numbers.
std::string differenceOfMoments(const Numbers& ours, const Numbers& theirs) {
  const auto moment = [](const Numbers& x, int order) {
    const auto power = [&](double each) { return std::pow(each, order); };
    return std::transform_reduce(x.begin(), x.end(), 0.0, std::plus(), power) / std::ssize(x);
  };
  for (const int order : {1, 2}) {
    const double mean = moment(theirs, order);
    const double variance = std::max(moment(theirs, 2 * order) - (mean * mean), 0.0);
    const double bound = samplingTolerance(std::sqrt(2 * variance), std::ssize(ours));
    if (!(std::abs(moment(ours, order) - mean) <= bound + (tolerance(f32) * std::abs(mean))))
      return fmt::format("has {} as its moment {}, for {}", moment(ours, order), order, mean);
  }
  return "";
}

Verdict compare(const Sample& sample, const std::vector<Numbers>& ours) {
  size_t inputs = 1;
  for (const Numbers& input : sample.inputs)
    inputs = std::max(inputs, input.size());
  // Few samples sum more than a row of their largest input.
  const auto terms = static_cast<int64_t>(std::sqrt(inputs));
  const double bound = tolerance(f32, {.roundings = kRoundings, .terms = terms});
  size_t next = 0;
  for (const Sample::Result& result : sample.results) {
    if (result.cotangent.empty())
      continue;
    const Numbers& own = ours.at(next++);
    const bool isEqual = std::ranges::equal(own, result.value.single, isSame);
    const std::string fault =
        sample.compares == "moments" ? differenceOfMoments(own, result.value.single)
        : result.isFloat             ? difference(own, result.value, bound, false)
        : isEqual                    ? ""
                  : difference(own, {result.value.exact, result.value.exact}, 0, false);
    if (!fault.empty())
      return {Outcome::wrong, fmt::format("result {} {}", next - 1, fault)};
  }
  for (const Sample::Gradient& gradient : sample.gradients)
    if (const auto fault = difference(ours.at(next++), gradient.value, bound, true); !fault.empty())
      return {Outcome::wrong, fmt::format("gradient {} {}", gradient.input, fault)};
  return {};
}

} // namespace

Verdict judge(Sample sample, const Trial& trial) {
  std::erase_if(sample.gradients, [&](const Sample::Gradient& gradient) {
    return trial.hasConstants && gradient.value.exact.size() == 1;
  });
  try {
    Imported imported(sample, trial);
    if (sample.compares == "nothing" || imported.wanted.empty())
      return {};
    return compare(sample, trial.isCompiled
                               ? compiled(imported.graph, imported.inputs, imported.wanted)
                               : interpreted(imported.graph, imported.inputs, imported.wanted));
  } catch (const InputError& error) {
    const std::string text = error.what();
    const size_t start = text.find("error: ");
    const std::string reason = text.substr(start == std::string::npos ? 0 : start + 7);
    return {Outcome::refused, reason.substr(0, reason.find('\n'))};
  } catch (const std::exception& error) {
    return {Outcome::wrong, error.what()};
  }
}

} // namespace ingot::test
