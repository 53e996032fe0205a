// The fields of config.json that describe rotary positions.

#include "models/llama/huggingface.h"
#include "runtime/base/json.h"
#include "runtime/base/refuse.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

namespace ingot::models {
namespace {

/// By RopeScaling: the "rope_type" and its fields. A field without a default must be given.
using Scaling = std::pair<std::string_view, std::vector<Alias>>;
const std::vector<Scaling> kScalings = {
    {"default", {}},
    {"linear", {{"rope_factor", "factor"}}},
    {"llama3",
     {{"rope_factor", "factor"},
      {"rope_original_seq", kOriginalSeq},
      {"rope_slow_turns", "low_freq_factor"},
      {"rope_fast_turns", "high_freq_factor"}}},
    {"yarn",
     {{"rope_factor", "factor"},
      {"rope_original_seq", kOriginalSeq},
      {"rope_slow_turns", "beta_slow", "1"},
      {"rope_fast_turns", "beta_fast", "32"},
      {"rope_gain", "attention_factor", "0"},
      {"rope_truncate", "truncate", "true"}}},
    {"dynamic", {{"rope_factor", "factor"}}},
    {"longrope",
     {{"rope_factor", "factor"},
      {"rope_original_seq", kOriginalSeq},
      {"rope_gain", "attention_factor", "0"}}},
};

std::vector<double> factorsOf(const Json& rope, const char* name) {
  const Json& list = member(rope, name);
  const auto isFactor = [](const Json& x) { return x.is_number() && x > 0; };
  if (!list.is_array() || !std::ranges::all_of(list, isFactor))
    refuse(R"(the type "longrope" needs "{}", a list of numbers above 0)", name);
  return list;
}

/// DeepSeek's two fields, which count only together.
void readMscale(const Json& rope, LlamaConfig& config) {
  double over = 0;
  double under = 0;
  readFields(
      {{"", NotNegative{&over}, "", "mscale"}, {"", NotNegative{&under}, "", "mscale_all_dim"}},
      rope);
  const double growth = 0.1 * std::log(std::max(config.ropeFactor, 1.0));
  if (config.ropeGain == 0 && over > 0 && under > 0)
    config.ropeGain = (1 + (over * growth)) / (1 + (under * growth));
}

double factorOfContexts(const Json& json, int64_t originalSeq) {
  return static_cast<double>(longestSeq(json)) / static_cast<double>(originalSeq);
}

void readScaling(Json rope, const Json& json, LlamaConfig& config) {
  const char* typeField = has(rope, "rope_type") ? "rope_type" : "type";
  const auto scaling =
      std::ranges::find(kScalings, textOf(rope, typeField, "default"), &Scaling::first);
  if (scaling == kScalings.end())
    refuseField(rope, typeField, fmt::to_string(fmt::join(std::views::keys(kScalings), ", ")));
  require(rope, "full_attention", nullptr);
  require(rope, "sliding_attention", nullptr);
  const auto type = static_cast<RopeScaling>(scaling - kScalings.begin());
  if (!has(rope, kOriginalSeq))
    rope[kOriginalSeq] = longestSeq(json);
  if ((type == RopeScaling::yarn || type == RopeScaling::longRope) && !has(rope, "factor"))
    rope["factor"] = factorOfContexts(json, countOf(rope, kOriginalSeq, 1, 1));
  for (const Alias& field : scaling->second) {
    if (!field.jsonDefault && !has(rope, field.json))
      refuse(R"(the type "{}" needs "{}")", scaling->first, field.json);
  }
  config.ropeScaling = type;
  readFields(aliased(config.table(), scaling->second), rope);
  readFields(aliased(config.table(), {{"rope_base", "rope_theta"}}), rope);
  if (type == RopeScaling::yarn)
    readMscale(rope, config);
  if (type == RopeScaling::dynamic)
    config.ropeOriginalSeq = longestSeq(json);
  if (type == RopeScaling::longRope) {
    config.ropeShortFactors = factorsOf(rope, "short_factor");
    config.ropeLongFactors = factorsOf(rope, "long_factor");
  }
}

const char* ropeFieldOf(const Json& json) {
  const bool isOld = has(json, "rope_scaling") && !json.at("rope_scaling").empty();
  return isOld ? "rope_scaling" : "rope_parameters";
}

} // namespace

Json ropeIn(const Json& json) {
  const char* name = ropeFieldOf(json);
  Json rope = has(json, name) ? json.at(name) : Json::object();
  if (!rope.is_object())
    refuseField(json, name, "an object");
  if (!has(rope, "rope_theta"))
    rope["rope_theta"] = member(json, "rope_theta");
  for (const char* winner : {kOriginalSeq, "partial_rotary_factor"}) {
    if (has(json, winner))
      rope[winner] = json.at(winner);
  }
  return rope;
}

void readRopeParameters(const Json& rope, const Json& json, LlamaConfig& config) {
  require(json, "rope_interleaved", false);
  require(json, "use_mrope", false);
  try {
    readScaling(rope, json, config);
  } catch (const InputError& error) {
    refuse("in \"{}\", {}", ropeFieldOf(json), error.what());
  }
}

void readRope(const Json& json, LlamaConfig& config) {
  const Json rope = ropeIn(json);
  require(rope, "partial_rotary_factor", 1);
  readRopeParameters(rope, json, config);
}

void writeRope(const LlamaConfig& config, Json& json) {
  const auto& [type, fields] = kScalings.at(static_cast<size_t>(config.ropeScaling));
  json.erase("rope_parameters");
  json.erase(kOriginalSeq);
  json["rope_theta"] = config.ropeBase;
  Json rope = fields.empty() ? Json() : Json{{"rope_type", type}};
  LlamaConfig copy = config;
  writeFields(aliased(copy.table(), fields), rope);
  if (member(rope, "truncate") == true)
    rope.erase("truncate");
  if (config.ropeScaling == RopeScaling::dynamic)
    json[kLongestSeq] = config.ropeOriginalSeq;
  // As Phi-3 has it: transformers 4 takes no other fields there.
  if (config.ropeScaling == RopeScaling::longRope) {
    rope.update({{"type", type},
                 {"short_factor", config.ropeShortFactors},
                 {"long_factor", config.ropeLongFactors}});
    rope.erase("rope_type");
    rope.erase(kOriginalSeq);
    json[kOriginalSeq] = config.ropeOriginalSeq;
    if (config.ropeFactor == factorOfContexts(json, config.ropeOriginalSeq))
      rope.erase("factor");
  }
  json["rope_scaling"] = rope;
}

} // namespace ingot::models
