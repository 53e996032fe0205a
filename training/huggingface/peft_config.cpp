#include "training/huggingface/peft_config.h"

#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "training/huggingface/linear_modules.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace ingot::huggingface {

namespace {

constexpr double kDefaultRankAndAlpha = 8;
constexpr double kLargestNumber = 1 << 24;
/// Each module's name is matched against all patterns.
constexpr size_t kMostPatterns = 1 << 16;

/// The fields that are read, and those that change nothing once the adapters are trained. PEFT
/// itself corrects "fan_in_fan_out" for each layer, and stores A and B alike under both values.
constexpr auto kKnownFields = std::to_array<std::string_view>({"peft_type",
                                                               "task_type",
                                                               "r",
                                                               "lora_alpha",
                                                               "lora_dropout",
                                                               "use_rslora",
                                                               "target_modules",
                                                               "exclude_modules",
                                                               "layers_to_transform",
                                                               "layers_pattern",
                                                               "rank_pattern",
                                                               "alpha_pattern",
                                                               "bias",
                                                               "init_lora_weights",
                                                               "fan_in_fan_out",
                                                               kBaseField,
                                                               "revision",
                                                               "peft_version",
                                                               "inference_mode",
                                                               "auto_mapping",
                                                               "runtime_config",
                                                               "megatron_core",
                                                               "qalora_group_size",
                                                               "eva_config",
                                                               "ensure_weight_tying"});

const Json* checked(const Json& json) {
  if (!has(json, "peft_type"))
    refuse("it lacks \"peft_type\"");
  require(json, "peft_type", "LORA");
  require(json, "task_type", "CAUSAL_LM");
  require(json, "bias", "none");
  // PiSSA, OLoRA, LoftQ and their like also change the base's weights.
  const Json& start = member(json, "init_lora_weights");
  if (!start.is_null() && !start.is_boolean() && start != "gaussian" && start != "eva")
    refuseField(json, "init_lora_weights", R"(true, false, "gaussian" and "eva")");
  for (const auto& field : json.items()) {
    const bool isOff = field.value().empty() || field.value() == false;
    if (!isOff && std::ranges::count(kKnownFields, field.key()) == 0)
      refuse("\"{}\" is {}, and Ingot supports only adapters without it; merge this one in PEFT, "
             "with `merge_and_unload`",
             field.key(), quote(field.value()));
  }
  return &json;
}

/// A field that holds a list, one item of it, or nothing.
Json listIn(const Json& json, const char* field) {
  const Json& value = member(json, field);
  return value.is_array() ? value : (value.is_null() ? Json::array() : Json::array({value}));
}

std::vector<std::string> textsIn(const Json& json, const char* field) {
  const Json list = listIn(json, field);
  if (!std::ranges::all_of(list, &Json::is_string))
    refuseField(json, field, "text, or a list of texts");
  return list;
}

Pattern patternIn(const char* field, const std::string& expression) {
  try {
    return Pattern::ofPython(expression);
  } catch (const InputError& error) {
    refuse("in \"{}\", {}", field, error.what());
  }
}

double numberIn(const char* field, const Json& value) {
  if (!value.is_number() || value < 1 / kLargestNumber || value > kLargestNumber)
    refuse("\"{}\" must have a positive number, but has {}", field, quote(value));
  return value;
}

bool matchesWhole(const Pattern& pattern, const std::string& module) {
  return pattern.find(module, 0).size() == module.size();
}

} // namespace

std::string peftKey(std::string_view module, char matrix) {
  return fmt::format("base_model.model.{}.lora_{}.weight", module, matrix);
}

PeftConfig::Names::Names(const Json& json, const char* field) : list(textsIn(json, field)) {
  if (!member(json, field).is_string())
    return;
  const std::string text = std::exchange(list, {}).front();
  expression = patternIn(field, text == kAllLinear ? ".*" : "(?:" + text + ")$");
}

bool PeftConfig::Names::has(const std::string& module) const {
  const auto endsIt = [&](const std::string& target) { return endsName(target, module); };
  return expression ? matchesWhole(*expression, module) : std::ranges::any_of(list, endsIt);
}

PeftConfig::Numbers::Numbers(const Json& json, const char* field, const char* patternsField)
    : usual(huggingface::has(json, field) ? numberIn(field, json.at(field))
                                          : kDefaultRankAndAlpha) {
  const Json& patterns = member(json, patternsField);
  if (!patterns.is_null() && (!patterns.is_object() || patterns.size() > kMostPatterns))
    refuseField(json, patternsField, fmt::format("an object of up to {} numbers", kMostPatterns));
  // The first that matches counts. They are sorted here, as they are in the files that PEFT writes.
  for (const auto& entry : patterns.items())
    others.emplace_back(patternIn(patternsField, "(.*\\.)?(" + entry.key() + ")$"),
                        numberIn(patternsField, entry.value()));
}

double PeftConfig::Numbers::of(const std::string& module) const {
  for (const auto& [pattern, number] : others) {
    if (matchesWhole(pattern, module))
      return number;
  }
  return usual;
}

PeftConfig::PeftConfig(const Json& json)
    : targets_(*checked(json), "target_modules"), excluded_(json, "exclude_modules"),
      ranks_(json, "r", "rank_pattern"), alphas_(json, "lora_alpha", "alpha_pattern") {
  if (!has(json, "target_modules"))
    refuse("it lacks \"target_modules\"");
  for (const Json& layer : listIn(json, "layers_to_transform")) {
    if (!layer.is_number_unsigned())
      refuseField(json, "layers_to_transform", "the number of a layer, or a list of them");
    layers_.push_back(layer.dump());
  }
  for (const std::string& list : textsIn(json, "layers_pattern")) {
    if (!list.empty())
      beforeLayers_.push_back(
          patternIn("layers_pattern", "(?:^|.*?\\.)" + list + R"(\.(?=\d+\.))"));
  }
  if (beforeLayers_.empty())
    beforeLayers_.push_back(Pattern::ofPython(R"(.*?\.[^.]*\.(?=\d+\.))"));
  if (has(json, "use_rslora") && !json.at("use_rslora").is_boolean())
    refuseField(json, "use_rslora", "true and false");
  isRankStabilized_ = member(json, "use_rslora") == true;
  if (const Json& dropout = member(json, "lora_dropout"); !dropout.is_null()) {
    if (!dropout.is_number() || dropout < 0 || dropout >= 1)
      refuseField(json, "lora_dropout", "a probability below 1");
    dropout_ = dropout;
  }
}

bool PeftConfig::isInLayers(const std::string& module) const {
  for (const Pattern& before : beforeLayers_) {
    if (const size_t start = before.find(module, 0).size(); start > 0)
      return std::ranges::count(layers_, module.substr(start, module.find('.', start) - start)) > 0;
  }
  return false;
}

bool PeftConfig::selects(const std::string& module) const {
  // PEFT applies "layers_to_transform" neither to an expression nor to a full name.
  return !excluded_.has(module) && targets_.has(module) &&
         (layers_.empty() || targets_.expression || std::ranges::count(targets_.list, module) > 0 ||
          isInLayers(module));
}

int64_t PeftConfig::rankOf(const std::string& module) const {
  const double rank = ranks_.of(module);
  if (rank != std::floor(rank))
    refuse("the rank of '{}' must be whole, but is {}", module, rank);
  return static_cast<int64_t>(rank);
}

double PeftConfig::alphaOf(const std::string& module) const {
  return alphas_.of(module) * (isRankStabilized_ ? std::sqrt(ranks_.of(module)) : 1);
}

} // namespace ingot::huggingface
