#include "training/huggingface/rope.h"

#include "runtime/base/refuse.h"

#include <algorithm>
#include <vector>

namespace ingot::pretrained {

namespace {

constexpr Field kBase = {"rope_theta", "rope_base", Kind::positive, 10000};
constexpr Field kFactor = {"factor", "rope_factor", Kind::positive, 0};
constexpr Field kOriginalSeq = {"original_max_position_embeddings", "rope_original_seq", Kind::size,
                                0};

struct Scaling {
  std::string_view type;
  std::string_view setting;
  /// One without a fallback must be given.
  std::vector<Field> fields;
};

const std::vector<Scaling> kScalings = {
    {"default", "none", {}},
    {"linear", "linear", {kFactor}},
    {"llama3",
     "llama3",
     {kFactor,
      kOriginalSeq,
      {"low_freq_factor", "rope_slow_turns", Kind::positive, 0},
      {"high_freq_factor", "rope_fast_turns", Kind::positive, 0}}},
    {"yarn",
     "yarn",
     {kFactor,
      kOriginalSeq,
      {"beta_slow", "rope_slow_turns", Kind::positive, 1},
      {"beta_fast", "rope_fast_turns", Kind::positive, 32}}},
};

void readScaling(const Json& rope, Metadata& settings) {
  const char* typeField = has(rope, "rope_type") ? "rope_type" : "type";
  const auto scaling =
      std::ranges::find(kScalings, textOf(rope, typeField, "default"), &Scaling::type);
  if (scaling == kScalings.end())
    refuseField(rope, typeField, "default, linear, llama3 and yarn");
  require(rope, "partial_rotary_factor", 1);
  require(rope, "truncate", true);
  for (const char* name : {"attention_factor", "mscale", "mscale_all_dim", "full_attention"})
    require(rope, name, nullptr);
  for (const Field& field : scaling->fields) {
    if (field.fallback == 0 && !has(rope, field.name))
      refuse(R"(the type "{}" needs "{}")", scaling->type, field.name);
  }
  settings["rope_scaling"] = scaling->setting;
  readFields(scaling->fields, rope, settings);
  if (has(rope, kBase.name))
    readFields({&kBase, 1}, rope, settings);
}

} // namespace

void readRope(const Json& config, int64_t positions, Metadata& settings) {
  require(config, "partial_rotary_factor", 1);
  require(config, "rope_interleaved", false);
  require(config, "use_mrope", false);
  readFields({&kBase, 1}, config, settings);

  const bool isOld = has(config, "rope_scaling") && !config.at("rope_scaling").empty();
  const char* name = isOld ? "rope_scaling" : "rope_parameters";
  Json rope = has(config, name) ? config.at(name) : Json::object();
  if (!rope.is_object())
    refuseField(config, name, "an object");
  if (has(config, kOriginalSeq.name))
    rope[kOriginalSeq.name] = config.at(kOriginalSeq.name);
  else if (!has(rope, kOriginalSeq.name))
    rope[kOriginalSeq.name] = positions;
  try {
    readScaling(rope, settings);
  } catch (const InputError& error) {
    refuse("in \"{}\", {}", name, error.what());
  }
}

void writeRope(const Metadata& settings, Json& config) {
  const std::string& name = settingOf(settings, "rope_scaling");
  const auto scaling = std::ranges::find(kScalings, name, &Scaling::setting);
  if (scaling == kScalings.end())
    refuse("Llama has no rope scaling '{}'", name);
  writeFields({&kBase, 1}, settings, config);
  config.erase("rope_parameters");
  config.erase(kOriginalSeq.name);
  Json& rope = config["rope_scaling"] = nullptr;
  if (!scaling->fields.empty()) {
    rope["rope_type"] = scaling->type;
    writeFields(scaling->fields, settings, rope);
  }
}

} // namespace ingot::pretrained
