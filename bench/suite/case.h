// A case of the wide suite: one op or layer. It is a function that declares its operands and
// returns its result. Its twin of the same name in bench/suite_cases.py takes the operands, the
// settings and the layers' parameters by name, with '_' for '/'.
//
//   {"softmax", [](Case& c) { return softmax(c.tensor("x", {c.size(16, 2048), c.size(64, 1024)}));
//   }} "softmax": lambda x: x.softmax(-1),
#pragma once

#include <ingot/ingot.h>

#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

namespace ingot::suite {

class Case {
public:
  /// `sizes` is "small", "large" or "odd".
  Case(std::string sizes, uint32_t seed) : sizes_(std::move(sizes)), random_(seed) {}

  /// Draws a size: 1 to 2 times `small`, 3/4 to 5/4 of `large`, or an odd one from a third of
  /// `large` up to it. A case that draws nothing runs once.
  int64_t size(int64_t small, int64_t large);
  int64_t oneOf(const std::vector<int64_t>& choices);
  /// Passes a number to the twin, and returns it.
  int64_t setting(const std::string& name, int64_t value) { return settings[name] = value; }

  /// An operand with a gradient. Its values are distinct, and uniform in [low, high).
  Tensor tensor(const std::string& name, const Shape& shape, float low = -2, float high = 2);
  /// The same with channels last. PyTorch gets it, the filters and the result in its own order of
  /// axes, and in the faster of its two memory formats.
  Tensor image(const std::string& name, const Shape& shape);
  /// An operand without a gradient.
  Tensor data(const std::string& name, const Shape& shape, float low = -2, float high = 2);
  /// The same, fed by the caller in every call.
  Tensor fed(const std::string& name, const Shape& shape);
  /// i32, uniform in [0, bound).
  Tensor indices(const std::string& name, const Shape& shape, int64_t bound);
  Scope scope() const { return graph.root(); }

  /// Times a prediction, and not the forward and backward passes.
  bool isForwardOnly = false;
  /// Times a whole step. The twin is then a `Step` with the same optimizer.
  std::optional<Optimizer> optimizer;
  /// The two sides draw different random numbers, so only their mean magnitudes are compared.
  bool isRandom = false;

  // What the runner reads.

  struct Declared {
    /// The name of the method that declared it.
    std::string kind;
    std::string name;
    Shape shape;
    std::vector<float> reals = {};
    std::vector<int32_t> integers = {};
  };

  Graph graph;
  std::vector<Declared> operands;
  std::map<std::string, int64_t> settings;
  bool hasDrawn = false;

private:
  int64_t draw(int64_t bound);
  void addReals(std::string kind, std::string name, const Shape& shape, float low, float high);

  std::string sizes_;
  std::mt19937 random_;
};

using Definitions = std::map<std::string, Tensor (*)(Case&)>;

/// A constant of this type adds its cases to the suite.
struct Cases {
  Cases(std::initializer_list<Definitions::value_type> cases) { all().insert(cases); }

  static Definitions& all();
};

} // namespace ingot::suite
