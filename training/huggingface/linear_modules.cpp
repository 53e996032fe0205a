#include "training/huggingface/linear_modules.h"

#include "runtime/base/refuse.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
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
  const auto hasIt = [&](const Adapter& piece) { return isTarget(target, piece.path()); };
  return std::ranges::all_of(module.names, endsIt) || std::ranges::any_of(module.pieces, hasIt);
}

[[noreturn]] void refuseTarget(const std::vector<LinearModule>& modules, std::string_view target) {
  std::set<std::string> known;
  for (const LinearModule& module : modules)
    known.insert(module.names.front().substr(module.names.front().rfind('.') + 1));
  refuse("the LoRA target '{}' matches no linear layer of the model's blocks; choose from {}, {} "
         "and parts of paths such as '{}'",
         target, fmt::to_string(fmt::join(known, ", ")), kAllLinear,
         modules.front().pieces.front().path());
}

} // namespace

Shape LinearModule::stacked(const Shape& shape) const {
  Shape whole = shape;
  if (isStacked)
    whole.insert(whole.begin(), std::ssize(names));
  return whole;
}

std::vector<Adapter> LinearModule::adapters(int64_t rank, double alpha) const {
  std::vector<Adapter> all = pieces;
  for (Adapter& adapter : all) {
    adapter.rank = rank;
    adapter.alpha = alpha;
  }
  return all;
}

std::vector<LinearModule> linearModulesOf(const WeightTable& table) {
  std::vector<LinearModule> modules;
  std::map<std::string, size_t> positions;
  for (const Weight& weight : table.weights()) {
    if (!isLinear(weight))
      continue;
    const Shape shape = weight.shape();
    const bool isStacked = shape.size() == 3;
    const size_t count = weight.parts.size() / (isStacked ? shape[0] : 1);
    Adapter piece = {.layer = weight.path.substr(0, weight.path.rfind('/'))};
    for (size_t index = 0; index < count; ++index) {
      const Part& part = weight.parts[index];
      const auto [position, isNew] = positions.emplace(part.name, modules.size());
      if (isNew) {
        LinearModule& added =
            modules.emplace_back(LinearModule{{}, shape.back(), 0, isStacked, weight.isTransposed});
        for (size_t each = index; each < weight.parts.size(); each += count)
          added.names.push_back(moduleOf(weight.parts[each], table));
      }
      LinearModule& module = modules[position->second];
      piece.projection = projectionName(piece.layer, index, count);
      piece.firstRow += piece.rows;
      piece.rows = count == 1 ? shape.end()[-2] : part.shape[0];
      piece.sharesA = isNew ? "" : module.pieces.front().path();
      module.outputs += piece.rows;
      module.pieces.push_back(piece);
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
      std::ranges::copy(module.adapters(options.rank, *options.alpha),
                        std::back_inserter(options.adapters));
  }
  return options;
}

} // namespace ingot::huggingface
