// Adapters by name, and in the metadata of programs and checkpoints.

#include "runtime/base/json.h"
#include "runtime/base/refuse.h"

#include <fmt/format.h>
#include <ingot/adapters.h>
#include <ingot/model_metadata.h>

#include <algorithm>
#include <ranges>

namespace ingot {

namespace {

using Json = nlohmann::json;

constexpr const char* kTargetsKey = "lora.targets";
constexpr const char* kDropoutKey = "lora.dropout";
constexpr const char* kAdaptersKey = "lora.adapters";

std::vector<std::string_view> namesIn(std::string_view path, char separator = '/') {
  std::vector<std::string_view> names;
  for (const auto name : std::views::split(path, separator))
    names.emplace_back(name.begin(), name.end());
  return names;
}

auto fieldsOf(auto& adapter) {
  return std::tie(adapter.layer, adapter.projection, adapter.firstRow, adapter.rows, adapter.rank,
                  adapter.alpha);
}

} // namespace

double LoraOptions::alphaOf(const Adapter& adapter) const {
  for (const Adapter& listed : adapters) {
    if (listed.layer == adapter.layer && listed.projection == adapter.projection)
      return listed.alpha;
  }
  return alpha.value_or(static_cast<double>(adapter.rank));
}

bool isTarget(std::string_view target, std::string_view path) {
  const auto fits = [](std::string_view name, std::string_view wanted) {
    return wanted == "*" || wanted == name;
  };
  const std::vector<std::string_view> names = namesIn(path);
  return target == kAllLinear || !std::ranges::search(names, namesIn(target), fits).empty();
}

std::string projectionName(std::string_view layer, size_t index, size_t count) {
  const std::string_view name = layer.substr(layer.rfind('/') + 1);
  if (count == 1)
    return "";
  if (const auto words = namesIn(name, '_'); words.size() == count && !words[index].empty() &&
                                             std::ranges::count(words, words[index]) == 1)
    return std::string(words[index]);
  const bool hasLetters = name.size() == count && std::ranges::count(name, name[index]) == 1;
  return hasLetters ? std::string(1, name[index]) : std::to_string(index);
}

void storeLora(const LoraOptions& lora, Metadata& metadata) {
  metadata[kLoraRankKey] = fmt::to_string(lora.rank);
  metadata[kLoraAlphaKey] = fmt::to_string(lora.alpha.value_or(static_cast<double>(lora.rank)));
  metadata[kDropoutKey] = fmt::to_string(lora.dropout);
  if (!lora.targets.empty())
    metadata[kTargetsKey] = Json(lora.targets).dump(-1, ' ', false, Json::error_handler_t::replace);
  Json adapters = Json::array();
  for (const Adapter& adapter : lora.adapters)
    adapters.push_back(fieldsOf(adapter));
  if (!adapters.empty())
    metadata[kAdaptersKey] = adapters.dump();
}

std::optional<LoraOptions> loraIn(const Metadata& metadata) {
  if (!metadata.contains(kLoraRankKey) || !metadata.contains(kLoraAlphaKey))
    return std::nullopt;
  const auto valueOf = [&](const char* key, const Json& otherwise = Json::array()) {
    return metadata.contains(key) ? parseJson(metadata.at(key)) : otherwise;
  };
  LoraOptions lora;
  try {
    lora = {.rank = valueOf(kLoraRankKey),
            .alpha = valueOf(kLoraAlphaKey).get<double>(),
            .targets = valueOf(kTargetsKey),
            .dropout = valueOf(kDropoutKey, 0)};
    for (const Json& fields : valueOf(kAdaptersKey)) {
      size_t next = 0;
      std::apply([&](auto&... field) { (fields.at(next++).get_to(field), ...); },
                 fieldsOf(lora.adapters.emplace_back()));
    }
  } catch (const Json::exception& error) {
    refuse("the stored settings of the adapters are damaged: {}", reasonOf(error));
  }
  return lora;
}

} // namespace ingot
