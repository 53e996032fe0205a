#include "importer/calls/call.h"

#include "importer/calls/context.h"
#include "importer/calls/op.h"

#include <algorithm>
#include <cmath>

namespace ingot::importer {

std::string_view Call::name() const { return op.names.substr(0, op.names.find(' ')); }

const Argument* Call::find(std::string_view name) const {
  const auto found = std::ranges::find(arguments, name, &Argument::name);
  if (found == arguments.end() || found->content.index() == 0)
    return nullptr;
  if (std::ranges::find(read_, name) == read_.end())
    read_.emplace_back(name);
  return &*found;
}

template <class Kind> const Kind* Call::get(std::string_view name) const {
  const Argument* argument = find(name);
  return argument ? std::get_if<Kind>(&argument->content) : nullptr;
}

void Call::reject(std::string_view name, std::string_view expected) const {
  if (const auto* unreadable = get<Unreadable>(name))
    fail("{} cannot be imported with {} as its '{}'", this->name(), unreadable->kind, name);
  fail("{} can be imported only with {} as its '{}'", this->name(), expected, name);
}

bool Call::has(std::string_view name) const { return find(name) != nullptr; }

bool Call::isTensor(std::string_view name) const { return get<Value>(name) != nullptr; }

bool Call::isText(std::string_view name) const { return get<std::string>(name) != nullptr; }

const Value& Call::value(std::string_view name) const {
  const auto* value = get<Value>(name);
  if (!value)
    reject(name, "a tensor");
  return *value;
}

std::vector<Value> Call::values(std::string_view name) const {
  const auto* values = get<std::vector<Value>>(name);
  if (!values)
    reject(name, "a list of tensors");
  return *values;
}

Tensor Call::tensor(std::string_view name) const {
  return has(name) ? value(name).whole() : Tensor();
}

Value Call::operand(std::string_view name, DType dtype) const {
  return isTensor(name) ? value(name).as(dtype) : full({}, number(name), dtype);
}

DType Call::dtypeOf(std::string_view name) const {
  if (isTensor(name))
    return value(name).dtype();
  if (get<bool>(name))
    return boolean;
  return get<int64_t>(name) ? i32 : f32;
}

std::optional<double> Call::splat(std::string_view name) const {
  if (const auto* value = get<Value>(name))
    return value->splat();
  if (const auto* whole = get<int64_t>(name))
    return static_cast<double>(*whole);
  if (const auto* flag = get<bool>(name))
    return *flag ? 1 : 0;
  const auto* number = get<double>(name);
  return number ? std::optional(*number) : std::nullopt;
}

double Call::number(std::string_view name, std::optional<double> otherwise) const {
  const std::optional<double> number = has(name) ? splat(name) : otherwise;
  if (!number)
    reject(name, "a number that does not depend on the data");
  return *number;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  if (const auto* whole = get<int64_t>(name))
    return *whole;
  if (!has(name) && otherwise)
    return *otherwise;
  const double near = number(name);
  if (!(std::abs(near) <= INT32_MAX))
    reject(name, "a whole number");
  return static_cast<int64_t>(near);
}

bool Call::flag(std::string_view name, bool otherwise) const {
  return number(name, otherwise ? 1 : 0) != 0;
}

std::string Call::text(std::string_view name, std::string_view otherwise) const {
  const auto* text = get<std::string>(name);
  if (!text && has(name))
    reject(name, "a string");
  return text ? *text : std::string(otherwise);
}

std::vector<int64_t> Call::integers(std::string_view name,
                                    const std::vector<int64_t>& otherwise) const {
  if (const auto* list = get<std::vector<int64_t>>(name))
    return list->empty() ? otherwise : *list;
  return has(name) ? std::vector{integer(name)} : otherwise;
}

std::vector<double> Call::numbers(std::string_view name) const {
  if (const auto* list = get<std::vector<double>>(name))
    return *list;
  const std::vector<int64_t> wholes = integers(name);
  return {wholes.begin(), wholes.end()};
}

int Call::axis(std::string_view name, std::optional<int64_t> otherwise) const {
  return axisAmong(integer(name, otherwise), self().rank());
}

std::vector<int> Call::axes(std::string_view name) const {
  std::vector<int> axes;
  for (const int64_t axis : integers(name))
    axes.push_back(axisAmong(axis, self().rank()));
  std::ranges::sort(axes);
  return axes.empty() || self().rank() == 0 ? naturalOrder(self().rank()) : axes;
}

const pt2::TensorMeta& Call::meta(size_t result) const {
  if (result >= results.size())
    fail("{} lacks a result", name());
  return results[result];
}

Value Call::full(const Shape& shape, double number, DType dtype) const {
  if (dtype == boolean)
    number = number != 0 ? 1 : 0;
  if (dtype == i32 && !(std::trunc(number) >= INT32_MIN && std::trunc(number) <= INT32_MAX))
    fail("{} does not fit in 32 bits, which is all that an imported integer has", number);
  return Value(scope.full({}, dtype == i32 ? std::trunc(number) : number, dtype)).expanded(shape);
}

Scope Call::randomScope() const {
  return scope.reuse(std::to_string(context.randomOps[scope.path()]++));
}

Tensor Call::training() const {
  followsMode = true;
  return scope.training();
}

std::vector<Value> Call::operands() const {
  std::vector<Value> all;
  for (const Argument& argument : arguments) {
    if (const auto* one = std::get_if<Value>(&argument.content))
      all.push_back(*one);
    if (const auto* several = std::get_if<std::vector<Value>>(&argument.content))
      std::ranges::copy_if(*several, std::back_inserter(all), &Value::defined);
  }
  return all;
}

std::vector<std::string> Call::unread() const {
  std::vector<std::string> names;
  for (const Argument& argument : arguments)
    if (argument.content.index() != 0 && std::ranges::find(read_, argument.name) == read_.end())
      names.push_back(argument.name);
  return names;
}

Value Call::again(size_t result, const std::function<Value(const Value&)>& change) const {
  Call& other = context.calls.emplace_back(*this);
  for (Argument& argument : other.arguments) {
    if (auto* one = std::get_if<Value>(&argument.content))
      *one = change(*one);
    if (auto* several = std::get_if<std::vector<Value>>(&argument.content))
      for (Value& each : *several)
        each = each.defined() ? change(each) : each;
  }
  return build(other).values.at(result);
}

int axisAmong(int64_t axis, int rank) {
  rank = std::max(rank, 1);
  if (axis < -rank || axis >= rank)
    fail("there is no axis {} among {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

const Call* madeBy(const Value& value, std::initializer_list<std::string_view> ops) {
  return value.origin && std::ranges::find(ops, value.origin->name()) != ops.end() ? value.origin
                                                                                   : nullptr;
}

} // namespace ingot::importer
