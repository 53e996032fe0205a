#include "training/trainer/integers.h"

#include "runtime/base/refuse.h"

#include <ingot/trainer.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace ingot {

namespace {

bool fitsFloat(int32_t integer) {
  return static_cast<int64_t>(static_cast<float>(integer)) == integer;
}

void checkExact(std::span<const int32_t> integers, std::string_view name,
                std::string_view instead) {
  if (const auto found = std::ranges::find_if_not(integers, fitsFloat); found != integers.end())
    refuse("'{}' holds {}, which no float does; read it with {}", name, *found, instead);
}

} // namespace

std::vector<float> exactFloats(std::span<const int32_t> integers, std::string_view name,
                               std::string_view instead) {
  checkExact(integers, name, instead);
  return {integers.begin(), integers.end()};
}

const std::vector<float>& Outputs::at(const std::string& name) const {
  if (const auto exact = integers_.find(name); exact != integers_.end())
    checkExact(exact->second, name, "Outputs::integers or ingot_predict_integers");
  if (!contains(name))
    throw std::out_of_range(fmt::format("there is no output '{}'", name));
  return map::at(name);
}

std::vector<float>& Outputs::at(const std::string& name) {
  return const_cast<std::vector<float>&>(std::as_const(*this).at(name));
}

const std::vector<int32_t>& Outputs::integers(std::string_view name) const {
  const auto found = integers_.find(name);
  if (found == integers_.end())
    refuse("there is no i32 or boolean output '{}'", name);
  return found->second;
}

void Outputs::addIntegers(const std::string& name, std::vector<int32_t> values) {
  std::vector<float>& floats = (*this)[name] = std::vector<float>(values.size());
  std::ranges::transform(values, floats.begin(), [](int32_t integer) {
    return fitsFloat(integer) ? static_cast<float>(integer) : NAN;
  });
  integers_[name] = std::move(values);
}

} // namespace ingot
