// The list of an archive's parameters, buffers and constants.
#pragma once

#include "training/pt2/layout.h"

#include <string>

namespace ingot::pt2 {

class Zip;

struct StoredTensor : TensorMeta {
  /// As in the module: "encoder.layer.0.weight".
  std::string name;
  /// In a graph: "encoder/layer/0/weight". Tied tensors all have the path of the first.
  std::string path;
  /// Whether the module's `state_dict()` has it: a parameter or a persistent buffer.
  bool isInStateDict = false;
  /// The archive's file that holds its elements.
  std::string file;
};

/// "layer.0.weight" gives "layer/0/weight".
std::string pathOfKey(std::string key);

/// Those of the state dict come first, in its order. Throws an InputError for a tensor that is
/// pickled, reaches past its file or overlaps another that it is not tied to.
std::vector<StoredTensor> listTensors(Zip& zip, const std::string& model,
                                      const nlohmann::json& program);

} // namespace ingot::pt2
