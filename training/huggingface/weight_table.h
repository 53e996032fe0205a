// How a family of models is written in Hugging Face's format. Each is one file here.
#pragma once

#include "training/huggingface/fields.h"

#include <functional>
#include <string>
#include <vector>

namespace ingot::pretrained {

/// A tensor of a folder, by its name and its shape there.
struct Part {
  std::string name;
  Shape shape;
};

/// A parameter of Ingot's: the rows of its parts, one after another.
struct Weight {
  Shape shape() const;

  std::string path;
  std::vector<Part> parts;
  /// The only part is [inputs, outputs].
  bool isTransposed = false;
};

using WeightVisitor = std::function<void(const Weight&)>;

inline constexpr const char* kTokensPath = "tokens/weight";
inline constexpr const char* kHeadName = "lm_head.weight";

struct Family {
  std::string_view name;
  std::vector<std::string_view> modelTypes;
  /// What the names of all tensors but the head start with. A model that was saved without its head
  /// leaves it out.
  std::string_view prefix;
  /// The settings for a config.json.
  Metadata (*read)(const Json& config);
  /// Sets all the fields that `read` looks at, and keeps the others.
  void (*write)(const Metadata& settings, Json& config);
  /// One at a time, since a mistyped number of layers can be larger than any memory.
  void (*forEachWeight)(const Metadata& settings, const WeightVisitor& visit);
  /// Null if the setting "seq" says that, as where each position has weights.
  int64_t (*longestSeq)(const Json& config) = nullptr;
};

const Family& gptFamily();
const Family& llamaFamily();
/// Throws an InputError for an unknown name.
const Family& familyNamed(std::string_view name);

} // namespace ingot::pretrained
