#include "importer/doubles.h"

#include "importer/calls/op.h"

#include <ingot/checks.h>
#include <ingot/ops.h>

#include <algorithm>
#include <cmath>

namespace ingot::importer {

namespace {

/// Positions are counted in f32.
constexpr int64_t kMostElements = int64_t{1} << 22;

const std::map<std::string_view, double (*)(double)> kUnary = {
    {"neg", [](double x) { return -x; }},
    {"abs", [](double x) { return std::abs(x); }},
    {"reciprocal", [](double x) { return 1 / x; }},
    {"sqrt", [](double x) { return std::sqrt(x); }},
    {"rsqrt", [](double x) { return 1 / std::sqrt(x); }},
    {"exp", [](double x) { return std::exp(x); }},
    {"log", [](double x) { return std::log(x); }},
    {"sin", [](double x) { return std::sin(x); }},
    {"cos", [](double x) { return std::cos(x); }}};

const std::map<std::string_view, double (*)(double, double)> kBinary = {
    {"add", [](double a, double b) { return a + b; }},
    {"sub", [](double a, double b) { return a - b; }},
    {"rsub", [](double a, double b) { return b - a; }},
    {"mul", [](double a, double b) { return a * b; }},
    {"div", [](double a, double b) { return a / b; }},
    {"pow", [](double a, double b) { return std::pow(a, b); }}};

bool isAmong(const Call& call, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, call.name()) != ops.end();
}

bool onlyMoves(const Call& call) {
  return call.op.kind == Kind::view || call.op.kind == Kind::reshape ||
         isAmong(call, {"cat", "stack", "repeat", "repeat_interleave", "flip", "roll", "meshgrid"});
}

/// first, first + 1, ... in this shape.
Value positionsFrom(const Call& call, size_t first, const Shape& shape) {
  return reshape(cast(call.scope.iota(elementCount(shape)), f32) + first, shape);
}

std::optional<std::vector<double>> picked(const std::vector<double>& all, const Value& positions) {
  std::optional<std::vector<double>> elements = constantValue(positions.whole(), kMostElements);
  if (elements)
    for (double& element : *elements)
      element = all.at(static_cast<size_t>(element));
  return elements;
}

using Known = std::optional<std::vector<double>>;

Known chosen(const Known& condition, Known ifTrue, const Known& ifFalse) {
  if (!condition || !ifTrue || !ifFalse)
    return std::nullopt;
  for (size_t i = 0; i < condition->size(); ++i)
    if ((*condition)[i] == 0)
      (*ifTrue)[i] = (*ifFalse)[i];
  return ifTrue;
}

std::vector<double> progression(const Call& call) {
  std::vector<double> elements(elementCount(call.shape()));
  const double start = call.number("start", 0);
  const double gaps = std::max(static_cast<double>(elements.size()) - 1, 1.0);
  const double step =
      call.name() == "arange" ? call.number("step", 1) : (call.number("end") - start) / gaps;
  for (size_t i = 0; i < elements.size(); ++i)
    elements[i] = start + (step * static_cast<double>(i));
  return elements;
}

} // namespace

std::optional<Doubles::Elements> Doubles::elementsOf(const Value& x) const {
  if (const auto found = known_.find({x.origin, x.result}); found != known_.end())
    return found->second;
  return x.isEmpty() ? std::nullopt : constantValue(x.whole(), kMostElements);
}

std::optional<Doubles::Elements> Doubles::operandOf(const Call& call, std::string_view name,
                                                    const Shape& shape) const {
  if (!call.isTensor(name))
    return Elements(elementCount(shape), call.number(name));
  const std::optional<Elements> own = elementsOf(call.value(name));
  return own ? picked(*own, positionsFrom(call, 0, call.value(name).shape()).expanded(shape)) : own;
}

std::optional<Doubles::Elements> Doubles::moved(const Call& call, size_t result) const {
  const auto isKnown = [&](const Value& x) { return elementsOf(x).has_value(); };
  const std::vector<Value> operands = call.operands();
  if (!std::ranges::all_of(operands, isKnown) || (operands.size() > 1 && !call.has("tensors")))
    return std::nullopt;
  Elements all;
  const Value positions = call.again(result, [&](const Value& x) {
    const size_t first = all.size();
    std::ranges::copy(*elementsOf(x), std::back_inserter(all));
    return positionsFrom(call, first, x.shape());
  });
  return std::ssize(all) <= kMostElements ? picked(all, positions) : std::nullopt;
}

std::optional<Doubles::Elements> Doubles::computed(const Call& call) const {
  const Shape& shape = call.shape();
  if (isAmong(call, {"arange", "linspace"}))
    return progression(call);
  if (call.name() == "full")
    for (const char* name : {"fill_value", "s", "value"})
      if (call.has(name))
        return operandOf(call, name, shape);
  if (isAmong(call, {"zeros", "ones"}))
    return Elements(elementCount(shape), call.name() == "ones" ? 1 : 0);
  if (isAmong(call, {"to", "_to_copy"}))
    return operandOf(call, "self", shape);
  if (call.name() == "where")
    return chosen(operandOf(call, "condition", shape), operandOf(call, "self", shape),
                  operandOf(call, "other", shape));
  if (const auto unary = kUnary.find(call.name()); unary != kUnary.end()) {
    std::optional<Elements> x = operandOf(call, "self", shape);
    if (x)
      std::ranges::transform(*x, x->begin(), unary->second);
    return x;
  }
  if (isAmong(call, {"cumsum", "cumprod"}) && shape.size() == 1) {
    std::optional<Elements> x = operandOf(call, "self", shape);
    for (size_t i = 1; x && i < x->size(); ++i)
      (*x)[i] = kBinary.at(call.name() == "cumsum" ? "add" : "mul")((*x)[i - 1], (*x)[i]);
    return x;
  }
  const bool isOuter = call.name() == "outer" && shape.size() == 2;
  const auto binary = kBinary.find(isOuter ? "mul" : call.name());
  if (binary == kBinary.end() || call.has("rounding_mode") || call.number("alpha", 1) != 1)
    return std::nullopt;
  const char* second = isOuter ? "vec2" : (call.has("exponent") ? "exponent" : "other");
  std::optional<Elements> a = isOuter ? elementsOf(call.self()) : operandOf(call, "self", shape);
  if (a && isOuter)
    a = picked(*a, positionsFrom(call, 0, {shape[0], 1}).expanded(shape));
  const std::optional<Elements> b = operandOf(call, second, shape);
  if (!a || !b)
    return std::nullopt;
  std::ranges::transform(*a, *b, a->begin(), binary->second);
  return a;
}

void Doubles::fold(const Call& call, Results& results) {
  for (size_t i = 0; i < call.results.size(); ++i) {
    Value& value = results.values[i];
    const int64_t count = elementCount(call.shape(i));
    if (call.meta(i).type != pt2::Type::f64 || count == 0 || value.origin != &call)
      continue;
    std::optional<Elements> elements;
    if (!call.dependsOnInputs && count <= kMostElements)
      elements = onlyMoves(call) ? moved(call, i) : computed(call);
    if (!elements && count > 1 && call.op.kind == Kind::plain && !onlyMoves(call))
      fail("{} computes in float64, and a graph has float32 at most; change that line to float32",
           call.name());
    if (!elements)
      continue;
    value =
        call.scope.constant(call.shape(i), std::vector<float>(elements->begin(), elements->end()));
    value.origin = &call;
    value.result = i;
    known_[{&call, i}] = std::move(*elements);
  }
}

} // namespace ingot::importer
