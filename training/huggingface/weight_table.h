// Which tensors of a Hugging Face folder make up each parameter of a model.
#pragma once

#include <ingot/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace ingot::huggingface {

/// A tensor [experts, rows, columns] in which transformers 5 may save the matrices of all experts.
struct Stack {
  std::string name;
  Shape shape;
  /// Where a matrix starts in it, in elements.
  int64_t offset = 0;
};

/// A tensor of a folder, by its name and its shape there.
struct Part {
  std::string name;
  Shape shape;
  /// Where else an expert's matrix may be. In a Layer, the offset is the first expert's.
  std::optional<Stack> stack = {};
};

/// A parameter of Ingot's: the rows of its parts, one after another.
struct Weight {
  Shape shape() const;

  std::string path;
  std::vector<Part> parts;
  /// The only part is [inputs, outputs].
  bool isTransposed = false;
  /// Each part is one expert's, and the parameter has a first axis that numbers them.
  bool hasExperts = false;
};

/// A layer's parameters: its "weight", or "gain" for a vector, and its "bias". The parts are
/// modules of transformers, each with the shape of its ".weight".
struct Layer {
  std::string path;
  std::vector<Part> parts;
  bool hasBias = false;
  bool isTransposed = false;
  /// Above 0, the only part repeats for so many experts, whose number stands for a "#" in its name.
  int64_t experts = 0;
  /// Whether a block has this layer. Default: all do.
  std::function<bool(int64_t block)> isIn = {};
};

inline constexpr const char* kHeadName = "lm_head.weight";

struct WeightTable {
  /// In the order of an export: the embedding first, and the head last unless it is tied.
  std::vector<Weight> weights() const;

  /// What all names but the head's start with. A model saved without its head leaves it out.
  std::string prefix;
  int64_t blocks = 0;
  bool tiedHead = false;
  /// The first is the embedding. Consecutive layers with a "*" repeat together for each block.
  std::vector<Layer> layers;
  /// Other spellings: in a folder's names, each first text stands for the second.
  std::vector<std::pair<std::string, std::string>> spellings = {};
  /// Modules of a folder that are no part of the model, such as an encoder of images.
  std::vector<std::string> foreignModules = {};
  /// What stands for `prefix` in the names of the modules, where transformers loads the source's
  /// folder as a larger model. PEFT goes by those names.
  std::optional<std::string> modulePrefix = {};
};

} // namespace ingot::huggingface
