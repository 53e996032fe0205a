// PEFT's adapter_config.json: which modules have an adapter, and of what rank and alpha.
#pragma once

#include "training/huggingface/fields.h"
#include "training/text/pattern.h"

#include <optional>
#include <vector>

namespace ingot::huggingface {

inline constexpr const char* kAdapterConfigName = "adapter_config.json";
inline constexpr const char* kAdapterWeightsName = "adapter_model.safetensors";
inline constexpr const char* kBaseField = "base_model_name_or_path";

/// The key of a module's matrix 'A' or 'B' in adapter_model.safetensors.
std::string peftKey(std::string_view module, char matrix);

class PeftConfig {
public:
  /// Throws an InputError that names any field which changes the mathematics and is not honoured.
  explicit PeftConfig(const Json& json);

  bool selects(const std::string& module) const;
  int64_t rankOf(const std::string& module) const;
  /// The alpha that scales by alpha / rank. rsLoRA's, which is over the rank's root, is converted.
  double alphaOf(const std::string& module) const;
  double dropout() const { return dropout_; }

private:
  /// A list of names and their ends, or one regular expression.
  struct Names {
    Names(const Json& json, const char* field);
    bool has(const std::string& module) const;

    std::vector<std::string> list;
    std::optional<Pattern> expression;
  };

  /// A number for all modules, and the patterns of those that have another.
  struct Numbers {
    Numbers(const Json& json, const char* field, const char* patternsField);
    double of(const std::string& module) const;

    double usual;
    std::vector<std::pair<Pattern, double>> others;
  };

  bool isInLayers(const std::string& module) const;

  Names targets_;
  Names excluded_;
  Numbers ranks_;
  Numbers alphas_;
  /// Empty: all.
  std::vector<std::string> layers_;
  /// Each matches a module's name up to the number of its layer.
  std::vector<Pattern> beforeLayers_;
  bool isRankStabilized_ = false;
  double dropout_ = 0;
};

} // namespace ingot::huggingface
