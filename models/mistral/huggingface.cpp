#include "models/llama/huggingface.h"

#include <ingot/models/mistral.h>

namespace ingot::models {
namespace {

WeightTable weightsOf(const MistralConfig& config) { return decoderWeights(config.decoder); }

void read(const Json& json, MistralConfig& config) {
  // With this field, transformers loads a Ministral, whose windows differ from layer to layer.
  if (has(json, "layer_types"))
    refuseField(json, "layer_types", "models without it");
  readDecoder(json, config.decoder);
}

void write(MistralConfig& config, Json& json) { writeDecoder(config.decoder, json); }

} // namespace

Format mistralFormat() {
  const Json defaults = {{"intermediate_size", 14336},
                         {"num_key_value_heads", 8},
                         {"max_position_embeddings", 131072},
                         {"sliding_window", 4096}};
  return define({"mistral", {{"mistral", "MistralForCausalLM", defaults}}, longestSeq}, read, write,
                weightsOf);
}

} // namespace ingot::models
