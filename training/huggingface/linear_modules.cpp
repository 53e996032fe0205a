#include "training/huggingface/linear_modules.h"

#include "runtime/base/refuse.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

namespace ingot::huggingface {

namespace {

std::string moduleOf(const Part& part, const WeightTable& table) {
  return table.modulePrefix.value_or(table.prefix) +
         part.name.substr(0, part.name.rfind('.')).substr(table.prefix.size());
}

/// Embeddings and the head lie outside the numbered blocks.
bool isLinear(const Weight& weight) {
  return weight.parts.front().shape.size() == 2 && weight.path.ends_with("/weight") &&
         std::ranges::count(weight.path, '/') > 1;
}

bool isNamed(const LinearModule& module, std::string_view target) {
  const auto endsIt = [&](const std::string& name) { return endsName(target, name); };
  return std::ranges::all_of(module.names, endsIt) || isTarget(target, module.rows.path());
}

[[noreturn]] void refuseTarget(const std::vector<LinearModule>& modules, std::string_view target) {
  std::set<std::string> known;
  for (const LinearModule& module : modules)
    known.insert(module.names.front().substr(module.names.front().rfind('.') + 1));
  refuse("the LoRA target '{}' matches no linear layer of the model's blocks; choose from {}, {} "
         "and parts of paths such as '{}'",
         target, fmt::to_string(fmt::join(known, ", ")), kAllLinear, modules.front().rows.path());
}

} // namespace

Shape LinearModule::stacked(const Shape& shape) const {
  Shape whole = shape;
  if (isStacked)
    whole.insert(whole.begin(), std::ssize(names));
  return whole;
}

Adapter LinearModule::adapter(int64_t rank, double alpha) const {
  return {rows.layer, rows.projection, rows.firstRow, rows.rows, rank, alpha};
}

std::vector<LinearModule> linearModulesOf(const WeightTable& table) {
  std::vector<LinearModule> modules;
  for (const Weight& weight : table.weights()) {
    if (!isLinear(weight))
      continue;
    const Shape shape = weight.shape();
    const bool isStacked = shape.size() == 3;
    const size_t count = isStacked ? 1 : weight.parts.size();
    Adapter rows = {.layer = weight.path.substr(0, weight.path.rfind('/'))};
    for (size_t index = 0; index < count; ++index) {
      rows.projection = projectionName(rows.layer, index, count);
      rows.firstRow += rows.rows;
      rows.rows = weight.parts[index].shape[weight.isTransposed ? 1 : 0];
      modules.push_back({{}, shape.back(), isStacked, weight.isTransposed, rows});
      for (size_t each = index; each < weight.parts.size(); each += count)
        modules.back().names.push_back(moduleOf(weight.parts[each], table));
    }
  }
  return modules;
}

bool endsName(std::string_view target, std::string_view name) {
  return name == target || (name.ends_with(target) && name[name.size() - target.size() - 1] == '.');
}

LoraOptions chooseAdapters(const std::vector<LinearModule>& modules, LoraOptions options) {
  if (options.targets.empty())
    options.targets.emplace_back(kAllLinear);
  for (const std::string& target : options.targets) {
    if (std::ranges::none_of(modules, [&](const auto& module) { return isNamed(module, target); }))
      refuseTarget(modules, target);
  }
  options.alpha = options.alpha.value_or(static_cast<double>(options.rank));
  options.adapters.clear();
  for (const LinearModule& module : modules) {
    if (std::ranges::any_of(options.targets, std::bind_front(isNamed, std::cref(module))))
      options.adapters.push_back(module.adapter(options.rank, *options.alpha));
  }
  return options;
}

} // namespace ingot::huggingface
