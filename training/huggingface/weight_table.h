// Which tensors of a Hugging Face folder make up each parameter of a model.
#pragma once

#include <ingot/types.h>

#include <string>
#include <vector>

namespace ingot::huggingface {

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

/// A layer's parameters: its "weight", or "gain" for a vector, and its "bias". The parts are
/// modules of transformers, each with the shape of its ".weight".
struct Layer {
  std::string path;
  std::vector<Part> parts;
  bool hasBias = false;
  bool isTransposed = false;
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
};

} // namespace ingot::huggingface
