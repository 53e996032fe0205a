// The fields of config.json that give some layers a window, or experts.

#include "models/llama/huggingface.h"
#include "runtime/base/refuse.h"

#include <algorithm>

namespace ingot::models {
namespace {

constexpr const char* kLayerTypes = "layer_types";
constexpr const char* kSliding = "sliding_attention";
constexpr const char* kFull = "full_attention";
/// The table of weights has a row for each expert of each layer.
constexpr int64_t kMostExperts = 1024;

} // namespace

bool flagOf(const Json& json, const char* name) {
  bool flag = false;
  readFields({{"", Switch{&flag}, "", name}}, json);
  return flag;
}

int64_t countOf(const Json& json, const char* name, int64_t fallback, int64_t least) {
  if (!has(json, name))
    return fallback;
  const Json& count = json.at(name);
  if (!count.is_number_integer() || count < least || count > INT32_MAX)
    refuseField(json, name, fmt::format("whole numbers from {} to {}", least, INT32_MAX));
  return count;
}

std::string patternOf(int64_t layers, const std::function<bool(int64_t layer)>& has) {
  std::string all;
  for (int64_t layer = 0; layer < layers; ++layer)
    all += has(layer) ? '1' : '0';
  size_t period = 1;
  while (!all.starts_with(std::string_view(all).substr(period)))
    ++period;
  return all.substr(0, period);
}

void readLayerTypes(const Json& json, LlamaConfig& config,
                    const std::function<bool(int64_t layer)>& byDefault) {
  if (has(json, kLayerTypes)) {
    const Json& types = json.at(kLayerTypes);
    const auto isKnown = [](const Json& type) { return type == kSliding || type == kFull; };
    if (!types.is_array() || std::ssize(types) != config.layers ||
        !std::ranges::all_of(types, isKnown))
      refuseField(
          json, kLayerTypes,
          fmt::format(R"("{}" or "{}" for each of the {} layers)", kSliding, kFull, config.layers));
    if (config.slidingWindow == 0 && std::ranges::count(types, Json(kSliding)) > 0)
      refuse(R"("{}" has "{}", but "sliding_window" is null or switched off)", kLayerTypes,
             kSliding);
    config.windowLayers =
        patternOf(config.layers, [&](int64_t layer) { return types[layer] == kSliding; });
  } else {
    config.windowLayers = patternOf(config.layers, byDefault);
  }
  // Published configurations of Qwen2 switch windows on for layers that the model does not have.
  if (config.slidingWindow == 0 || config.windowLayers == "0") {
    config.slidingWindow = 0;
    config.windowLayers = "1";
  }
}

void writeLayerTypes(const LlamaConfig& config, Json& json) {
  Json& types = json[kLayerTypes] = Json::array();
  for (int64_t layer = 0; layer < config.layers; ++layer)
    types.push_back(config.hasWindow(layer) ? kSliding : kFull);
}

void readQwenWindows(const Json& json, LlamaConfig& config) {
  if (flagOf(json, "use_sliding_window"))
    config.slidingWindow = countOf(json, "sliding_window", 0, 1);
  const int64_t first = countOf(json, "max_window_layers", 0, 0);
  readLayerTypes(json, config, [&](int64_t layer) { return layer >= first; });
}

void writeQwenWindows(const LlamaConfig& config, Json& json) {
  json["use_sliding_window"] = config.slidingWindow > 0;
  if (config.slidingWindow == 0)
    return;
  json["sliding_window"] = config.slidingWindow;
  json["max_window_layers"] = std::min<size_t>(config.windowLayers.find('1'), config.layers);
  writeLayerTypes(config, json);
}

void readExperts(const Json& json, LlamaConfig& config, const std::array<const char*, 2>& names) {
  // Only the first name has a default.
  const char* name = has(json, names[1]) ? names[1] : names[0];
  config.experts = countOf(json, name, 0, 0);
  if (config.experts > kMostExperts)
    refuseField(json, name, fmt::format("up to {}", kMostExperts));
  readFields(aliased(config.table(), {{"top_k", "num_experts_per_tok"},
                                      {"balance_weight", "router_aux_loss_coef", "0.001"}}),
             json);
  if (!flagOf(json, "output_router_logits"))
    config.balanceWeight = 0;
  config.dropless = config.pooledBalance = true;
}

void writeExperts(const LlamaConfig& config, Json& json, const std::array<const char*, 2>& names) {
  json.erase(names[1]);
  json[names[0]] = config.experts;
  json["num_experts_per_tok"] = config.topK;
  json["output_router_logits"] = config.balanceWeight > 0;
  if (config.balanceWeight > 0)
    json["router_aux_loss_coef"] = config.balanceWeight;
}

} // namespace ingot::models
