// The names of LoRA's two parameters, which lie beside the `weight` of a linear layer.
#pragma once

#include <string_view>

namespace ingot {

inline constexpr std::string_view kAdapterA = "lora_a";
inline constexpr std::string_view kAdapterB = "lora_b";

inline bool isAdapter(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name == kAdapterA || name == kAdapterB;
}

} // namespace ingot
