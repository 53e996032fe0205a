#include "importer/weights.h"

#include "importer/calls/op.h"
#include "runtime/base/refuse.h"

#include <ingot/init.h>

#include <algorithm>

namespace ingot::importer {

namespace {

constexpr Op kParameter{"parameter"};
constexpr Op kBuffer{"buffer"};
constexpr Op kConstant{"constant"};

Value tableOf(const Scope& scope, const Shape& shape, DType dtype, const auto& elements) {
  if (std::ranges::adjacent_find(elements, std::not_equal_to()) == elements.end())
    return Value(scope.full({}, elements.front(), dtype)).expanded(shape);
  return Value(scope.constant(shape, std::span(elements))).as(dtype);
}

} // namespace

const pt2::StoredTensor& storedIn(const pt2::Archive& archive, const std::string& name) {
  const pt2::StoredTensor* tensor = archive.find(name);
  if (!tensor)
    refuse("{}: the archive lacks the tensor '{}'", archive.file().string(), name);
  return *tensor;
}

Value Weights::constantOf(const pt2::Archive& archive, const pt2::StoredTensor& tensor) const {
  if (elementCount(tensor.shape) == 0)
    return Value::empty(tensor.shape);
  const DType dtype = pt2::dtypeOf(tensor.type);
  return dtype == f32 ? tableOf(context_.root, tensor.shape, dtype, archive.floats(tensor))
                      : tableOf(context_.root, tensor.shape, dtype, archive.integers(tensor));
}

Value Weights::declare(const pt2::Archive& archive, const pt2::StoredTensor& tensor,
                       bool isParameter) {
  const Scope& root = context_.root;
  const DType dtype = pt2::dtypeOf(tensor.type);
  if (isParameter && dtype == f32) {
    const Tensor parameter = root.parameter(tensor.path, tensor.shape, init::zeros());
    if (!tensor.requiresGrad)
      graph_.freeze(tensor.path);
    const Value value = context_.adopt(kParameter, parameter);
    context_.calls.back().mayHaveGradient = true;
    return value;
  }
  const Value value =
      context_.adopt(kBuffer, root.state(tensor.path, root.full(tensor.shape, 0, dtype)));
  context_.exportedBuffers[value.origin] = [this, &archive, &tensor] {
    return context_.adopt(kConstant, constantOf(archive, tensor));
  };
  return value;
}

Value Weights::valueOf(const pt2::Archive& archive, const ExportedProgram::Input& input) {
  const pt2::StoredTensor& tensor = storedIn(archive, input.stored);
  if (tensor.isInStateDict && !isDeclared(tensor) && elementCount(tensor.shape) > 0)
    declared_[tensor.path] =
        declare(archive, tensor, input.role == ExportedProgram::Role::parameter);
  if (!isDeclared(tensor))
    return context_.adopt(kConstant, constantOf(archive, tensor));
  const Value& known = declared_.at(tensor.path);
  if (known.shape() != tensor.shape || known.dtype() != pt2::dtypeOf(tensor.type))
    refuse("{}: '{}' is {} here, and {} in the export for training", archive.file().string(),
           tensor.name, toString(tensor.shape), toString(known.shape()));
  return known;
}

void Weights::keep(const pt2::Archive& archive, const pt2::StoredTensor& tensor) {
  const Tensor first = constantOf(archive, tensor).whole();
  declared_[tensor.path] = context_.adopt(kBuffer, context_.root.state(tensor.path, first));
}

} // namespace ingot::importer
