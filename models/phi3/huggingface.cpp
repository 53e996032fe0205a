// Phi-3 and Phi-4. transformers ignores their "embd_pdrop".

#include "models/llama/huggingface.h"

namespace ingot::models {
namespace {

constexpr Alias kRopeShare = {"rope_share", "partial_rotary_factor"};

void read(const Json& json, LlamaConfig& config) {
  Json rope = ropeIn(json);
  const char* field = has(rope, "rope_type") ? "rope_type" : "type";
  // The first releases had other names for longrope.
  const std::string type = textOf(rope, field, "default");
  if (type == "su" || type == "yarn")
    rope[field] = "longrope";
  else if (type != "default" && type != "longrope")
    refuseField(rope, field, "default and longrope for this model");
  readRopeParameters(rope, json, config);
  readFields(aliased(config.table(), {kRopeShare}), rope);
}

void write(const LlamaConfig& config, Json& json) {
  const Json original = json.at(kOriginalSeq);
  writeRope(config, json);
  json.emplace(kOriginalSeq, original);
}

} // namespace

Format phi3Format() {
  const Json defaults = {{"vocab_size", 32064},  {"hidden_size", 3072}, {"intermediate_size", 8192},
                         {kLongestSeq, 4096},    {kOriginalSeq, 4096},  {"rms_norm_eps", 1e-5},
                         {"pad_token_id", 32000}};
  return decoderFormat(
      "phi3",
      {{.type = {.name = "phi3",
                 .architecture = "Phi3ForCausalLM",
                 .defaults = defaults,
                 .bringsCode = true},
        .fixed = {{"fused_projections", "true"}},
        .fields = {{"dropout", "resid_pdrop"}, {"sliding_window", "sliding_window"}, kRopeShare},
        .read = read,
        .write = write}},
      decoderWeights);
}

} // namespace ingot::models
