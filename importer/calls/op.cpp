#include "importer/calls/op.h"

#include "importer/calls/context.h"

#include <algorithm>

namespace ingot::importer {

namespace {

void traceDependences(Call& call) {
  call.dependsOnInputs = call.op.kind == Kind::random;
  call.mayHaveGradient = false;
  for (const Value& operand : call.operands()) {
    call.dependsOnInputs |= operand.origin && operand.origin->dependsOnInputs;
    call.mayHaveGradient |= operand.origin && operand.origin->mayHaveGradient &&
                            !operand.isEmpty() && operand.dtype() == f32;
  }
  call.mayHaveGradient &= call.name() != "detach";
}

} // namespace

Results build(Call& call) {
  traceDependences(call);
  const auto isEmpty = [](const pt2::TensorMeta& meta) { return elementCount(meta.shape) == 0; };
  const bool givesNothing = !call.results.empty() && std::ranges::all_of(call.results, isEmpty);
  Results results = givesNothing ? std::vector<Value>() : call.op.build(call);
  results.values.resize(call.results.size());
  const bool movesOnly = call.op.kind == Kind::view || call.op.kind == Kind::reshape;
  for (size_t i = 0; i < call.results.size(); ++i) {
    Value& value = results.values[i];
    if (isEmpty(call.results[i]))
      value = Value::empty(call.shape(i));
    else if (value.defined() && !movesOnly)
      value = value.as(call.dtype(i));
    if (value.defined() && value.shape() != call.shape(i))
      fail("this use of {} cannot be imported: it would give {}, and PyTorch gives {}", call.name(),
           toString(value.shape()), toString(call.shape(i)));
    if (!value.origin) {
      value.origin = &call;
      value.result = i;
    }
  }
  if (givesNothing)
    for (const Argument& argument : call.arguments)
      call.ignore(argument.name);
  return results;
}

Value Context::adopt(const Op& op, Value value, std::vector<Value> operands) {
  Call& call = calls.emplace_back(*this, op, root);
  call.arguments.push_back({"operands", std::move(operands)});
  traceDependences(call);
  value.origin = &call;
  value.result = 0;
  return value;
}

} // namespace ingot::importer
