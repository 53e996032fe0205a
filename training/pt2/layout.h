// Where the elements of PyTorch's tensors lie in their storage.
#pragma once

#include "training/pt2/types.h"

#include <nlohmann/json.hpp>

#include <vector>

namespace ingot::pt2 {

/// The archive's description of a tensor, be it stored or computed.
struct TensorMeta {
  bool operator==(const TensorMeta&) const = default;

  Type type = Type::f32;
  Shape shape;
  /// These two count elements.
  std::vector<int64_t> strides;
  int64_t offset = 0;
  bool requiresGrad = false;
};

/// Throws an InputError for a size that is dynamic, negative or past the limits. A size may be 0.
TensorMeta parseTensorMeta(const nlohmann::json& meta);

bool isRowMajor(const TensorMeta& tensor);
/// The elements of the storage from the tensor's first to its last.
int64_t extentOf(const TensorMeta& tensor);

/// Calls `visit` with each element's distance from the first, in row-major order.
void forEachPlace(const TensorMeta& tensor, const auto& visit) {
  std::vector<int64_t> index(tensor.shape.size());
  int64_t place = 0;
  for (int64_t left = elementCount(tensor.shape); left > 0; --left) {
    visit(place);
    for (size_t axis = index.size(); axis-- > 0;) {
      place += tensor.strides[axis];
      if (++index[axis] < tensor.shape[axis])
        break;
      place -= tensor.strides[axis] * tensor.shape[axis];
      index[axis] = 0;
    }
  }
}

} // namespace ingot::pt2
