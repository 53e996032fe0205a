// The modules of transformers that PEFT gives an adapter each, as a family's weight table has them.
#pragma once

#include "training/huggingface/weight_table.h"

#include <ingot/adapters.h>

namespace ingot::huggingface {

struct LinearModule {
  /// A shape with an axis in front for the experts, if it has any.
  Shape stacked(const Shape& shape) const;
  /// `rows` with a rank and an alpha.
  Adapter adapter(int64_t rank, double alpha) const;

  /// "model.layers.0.self_attn.q_proj"; for stacked experts, each one's.
  std::vector<std::string> names;
  int64_t inputs = 0;
  bool isStacked = false;
  bool isTransposed = false;
  /// The rows of Ingot's layer that are its outputs.
  Adapter rows = {};
};

/// The linear layers of the blocks, in the table's order.
std::vector<LinearModule> linearModulesOf(const WeightTable& table);

/// PEFT's rule for a list of targets: `target` is the name, or ends it after a dot.
bool endsName(std::string_view target, std::string_view name);

/// `options` with the adapters that its targets name, as PEFT's modules or as Ingot's paths.
/// Without targets it has all. Throws an InputError for a target that matches nothing.
LoraOptions chooseAdapters(const std::vector<LinearModule>& modules, LoraOptions options);

} // namespace ingot::huggingface
