// One node of an exported graph, with values in place of names. Calls outlive their nodes, since a
// value's `origin` is how recognize/ reads the structure of a model.
#pragma once

#include "importer/calls/exported.h"
#include "importer/calls/failure.h"
#include "importer/calls/value.h"

#include <ingot/scope.h>

namespace ingot::importer {

struct Op;
struct Context;

struct Argument {
  std::string name;
  ArgumentOf<Value, std::vector<Value>> content;
};

/// What an op gives: one value or several. One that is left out or undefined cannot be used.
struct Results {
  Results(const Tensor& tensor) : values{Value(tensor)} {}
  Results(Value value) : values{std::move(value)} {}
  Results(std::vector<Value> values) : values(std::move(values)) {}
  Results(const Value& first, const Value& second) : values{first, second} {}

  std::vector<Value> values;
  /// Arguments that the op changes although its name does not say so, such as running statistics.
  std::vector<std::pair<std::string, Value>> changes;
};

/// Arguments are read by their names in the op's schema, and the first tensor is always "self". An
/// archive leaves out those that were not passed, so each reader takes the schema's default. All
/// readers fail at the Python line, and a node with an argument that nothing has read is refused.
class Call {
public:
  Call(Context& context, const Op& op, Scope scope)
      : context(context), op(op), scope(std::move(scope)) {}

  /// The op's first name in the table.
  std::string_view name() const;

  /// Whether it was passed, and is not `None`.
  bool has(std::string_view name) const;
  bool isTensor(std::string_view name) const;
  bool isText(std::string_view name) const;
  /// Accepts an argument that does not change the result.
  void ignore(std::string_view name) const { find(name); }

  const Value& value(std::string_view name) const;
  const Value& self() const { return value("self"); }
  /// A `None` among them is undefined.
  std::vector<Value> values(std::string_view name) const;
  /// With all its elements, in PyTorch's order of axes; no tensor for a `None`.
  Tensor tensor(std::string_view name) const;
  /// A tensor or a number, converted.
  Value operand(std::string_view name, DType dtype) const;
  /// The type that a tensor or a number has by itself.
  DType dtypeOf(std::string_view name) const;
  /// A number, or a tensor whose elements are one constant.
  std::optional<double> splat(std::string_view name) const;

  double number(std::string_view name, std::optional<double> otherwise = {}) const;
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise = false) const;
  std::string text(std::string_view name, std::string_view otherwise = {}) const;
  /// A single number is a list of one.
  std::vector<int64_t> integers(std::string_view name,
                                const std::vector<int64_t>& otherwise = {}) const;
  std::vector<double> numbers(std::string_view name) const;
  /// An axis of "self", counted from 0.
  int axis(std::string_view name = "dim", std::optional<int64_t> otherwise = {}) const;
  /// Likewise, sorted; all axes for none.
  std::vector<int> axes(std::string_view name = "dim") const;

  /// The results' shapes and types, which the archive records.
  const Shape& shape(size_t result = 0) const { return meta(result).shape; }
  DType dtype(size_t result = 0) const { return pt2::dtypeOf(meta(result).type); }
  const pt2::TensorMeta& meta(size_t result = 0) const;

  Value full(const Shape& shape, double number, DType dtype) const;
  /// The call's scope with random numbers of its own.
  Scope randomScope() const;
  /// `Scope::training`, for an op that evaluation switches off.
  Tensor training() const;
  /// Every tensor among the arguments.
  std::vector<Value> operands() const;
  /// The names of the arguments that no reader has asked for.
  std::vector<std::string> unread() const;
  /// What the op gives with other tensors, which `change` makes of its own.
  Value again(size_t result, const std::function<Value(const Value&)>& change) const;

  Context& context;
  const Op& op;
  Scope scope;
  Here here;
  std::vector<Argument> arguments;
  std::vector<pt2::TensorMeta> results;
  /// Of "self", for the few ops that depend on its strides or its type in PyTorch.
  pt2::TensorMeta selfMeta;
  bool isInPlace = false;
  bool dependsOnInputs = false;
  bool mayHaveGradient = false;
  /// Whether several nodes use a result, also by way of ops that change nothing.
  mutable bool isShared = false;
  /// Whether the op asked for `training()`.
  mutable bool followsMode = false;

private:
  const Argument* find(std::string_view name) const;
  template <class Kind> const Kind* get(std::string_view name) const;
  [[noreturn]] void reject(std::string_view name, std::string_view expected) const;

  mutable std::vector<std::string> read_;
};

/// An axis counted from 0, given one that may count from the end. A scalar has the axis 0.
int axisAmong(int64_t axis, int rank);

/// The call that gave `value`, if it is of one of these ops.
const Call* madeBy(const Value& value, std::initializer_list<std::string_view> ops);
inline const Call* madeBy(const Value& value, std::string_view op) { return madeBy(value, {op}); }

} // namespace ingot::importer
