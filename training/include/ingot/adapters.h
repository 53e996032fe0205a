// LoRA's adapters: which linear layers have one, and what its parameters are called.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

inline constexpr std::string_view kAdapterA = "lora_a";
inline constexpr std::string_view kAdapterB = "lora_b";
/// The target that stands for every projection of every linear layer.
inline constexpr std::string_view kAllLinear = "all-linear";

inline bool isAdapter(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name == kAdapterA || name == kAdapterB;
}

/// Adds x A^T B^T alpha / rank to `rows` outputs of a linear layer, from `firstRow` on.
struct Adapter {
  bool operator==(const Adapter&) const = default;
  /// The scope of its parameters.
  std::string path() const { return projection.empty() ? layer : layer + '/' + projection; }
  std::string pathOfA() const { return path() + "/lora_a"; }
  std::string pathOfB() const { return path() + "/lora_b"; }

  /// "block/0/attn/qkv"
  std::string layer;
  /// "q"; empty if it has all of the layer's outputs.
  std::string projection = {};
  int64_t firstRow = 0;
  int64_t rows = 0;
  int64_t rank = 0;
  double alpha = 0;
};

struct LoraOptions {
  /// The alpha that these options give the adapter of that path and rank.
  double alphaOf(const Adapter& adapter) const;

  int64_t rank = 8;
  /// An adapter's result is multiplied by `alpha / rank`. Default: `rank`.
  std::optional<double> alpha = {};
  /// The projections that get an adapter each: "all-linear", or parts of paths such as "mlp",
  /// "qkv/v" and "block/*/attn/out". Without any, each linear layer gets one, which the
  /// projections that it fuses share.
  std::vector<std::string> targets = {};
  /// The probability with which a training step drops each input of each adapter.
  double dropout = 0;
  /// The adapters one by one, in place of `rank`, `alpha` and `targets`. `Pretrained::lora` and
  /// `readAdapter` make such lists.
  std::vector<Adapter> adapters = {};
};

/// Whether `target` is "all-linear", or consecutive names of `path`, with "*" for any one.
bool isTarget(std::string_view target, std::string_view path);

/// What the projection `index` of the `count` that `layer` fuses is called: its letter of a name
/// such as "qkv", its word of one such as "gate_up", or else its number. Empty for the only one.
std::string projectionName(std::string_view layer, size_t index, size_t count);

} // namespace ingot
