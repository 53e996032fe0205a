#include "importer/ops/table.h"

#include <ingot/import.h>

#include <algorithm>
#include <ranges>

namespace ingot::importer {

namespace {

const std::map<std::string_view, const Op*>& table() {
  static const auto all = [] {
    std::map<std::string_view, const Op*> ops;
    for (const auto family :
         {activationOps, arithmeticOps, attentionOps,  convolutionOps, creationOps, distanceOps,
          elementaryOps, embeddingOps,  indexingOps,   joiningOps,     logicOps,    lossOps,
          marginOps,     matrixOps,     normOps,       orderOps,       productOps,  randomOps,
          recurrentOps,  reductionOps,  resamplingOps, scatteringOps,  specialOps,  viewOps})
      for (const Op& op : family())
        for (std::string_view rest = op.names; !rest.empty();) {
          const std::string_view name = rest.substr(0, rest.find(' '));
          rest.remove_prefix(std::min(name.size() + 1, rest.size()));
          if (!ops.emplace(name, &op).second)
            throw std::logic_error(fmt::format("the op '{}' has two rows", name));
        }
    return ops;
  }();
  return all;
}

FoundOp rowOf(std::string_view name) {
  const auto found = table().find(name);
  return found == table().end() ? FoundOp() : FoundOp{found->second, found->first};
}

} // namespace

FoundOp findOp(std::string_view target) {
  if (!target.starts_with("aten."))
    return rowOf(target.substr(0, target.rfind(".default")));
  target.remove_prefix(target.find('.') + 1);
  const std::string_view name = target.substr(0, target.find('.'));
  FoundOp found = rowOf(name);
  if (found.op)
    return found;
  if (name.starts_with("__i")) {
    found = rowOf(fmt::format("__{}", name.substr(3)));
    found.isInPlace = true;
  } else if (constexpr std::string_view kCopy = "_copy"; name.ends_with(kCopy)) {
    found = rowOf(name.substr(0, name.size() - kCopy.size()));
    found.isCopy = true;
    if (found.op && found.op->kind == Kind::plain)
      return {};
  } else if (name.ends_with('_')) {
    found = rowOf(name.substr(0, name.size() - 1));
    // `squeeze_` and its like change no element, and later nodes use their results.
    found.isInPlace = found.op && found.op->kind != Kind::view && found.op->kind != Kind::reshape;
  }
  return found;
}

} // namespace ingot::importer

std::vector<std::string_view> ingot::importableOps() {
  const auto names = std::views::keys(importer::table());
  return {names.begin(), names.end()};
}
