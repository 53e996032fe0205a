#include "training/pt2/layout.h"

#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "training/checkpoint/safetensors.h"

namespace ingot::pt2 {

namespace {

using Json = nlohmann::json;

constexpr size_t kMaxAxes = 64;
/// Also bounds strides and offsets, so that no place of an element overflows.
constexpr int64_t kMaxElements = int64_t{1} << 40;
constexpr int kStridedLayout = 7;

int64_t sizeIn(const Json& size) {
  if (size.contains("as_expr"))
    refuse("a size is dynamic, and Ingot's shapes are static; export without dynamic_shapes, and "
           "without ops whose result has a shape that depends on the data");
  const Json& number = member(size, "as_int");
  if (!number.is_number_integer() || number.get<int64_t>() < 0 ||
      number.get<int64_t>() > kMaxElements)
    refuse("a size, stride or offset is not a whole number from 0 to 2^40");
  return number.get<int64_t>();
}

Shape sizesIn(const Json& meta, const char* key) {
  const Json& list = member(meta, key);
  if (!list.is_array() || list.size() > kMaxAxes)
    refuse("\"{}\" is not a list of at most {}", key, kMaxAxes);
  Shape sizes;
  for (const Json& size : list)
    sizes.push_back(sizeIn(size));
  return sizes;
}

} // namespace

TensorMeta parseTensorMeta(const Json& meta) {
  const Json& code = member(meta, "dtype");
  if (!code.is_number_integer())
    refuse("\"dtype\" is missing");
  if (const Json& layout = member(meta, "layout"); !layout.is_null() && layout != kStridedLayout)
    refuse("sparse and nested tensors are not supported");
  TensorMeta tensor = {.type = typeOfCode(code.get<int64_t>()),
                       .shape = sizesIn(meta, "sizes"),
                       .strides = sizesIn(meta, "strides"),
                       .offset = sizeIn(member(meta, "storage_offset")),
                       .requiresGrad = member(meta, "requires_grad") == true};
  if (tensor.strides.size() != tensor.shape.size())
    refuse("the sizes {} have the strides {}", toString(tensor.shape), toString(tensor.strides));
  if (bytesOfArray(tensor.shape, 1).value_or(UINT64_MAX) > kMaxElements)
    refuse("the sizes {} are past the limit of 2^40 elements", toString(tensor.shape));
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] > kMaxElements / (tensor.shape[axis] - 1))
      refuse("the strides {} reach past the limit of 2^40 elements", toString(tensor.strides));
  }
  return tensor;
}

bool isRowMajor(const TensorMeta& tensor) {
  int64_t dense = 1;
  for (size_t axis = tensor.shape.size(); axis-- > 0;) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != dense)
      return false;
    dense *= tensor.shape[axis];
  }
  return true;
}

int64_t extentOf(const TensorMeta& tensor) {
  if (elementCount(tensor.shape) == 0)
    return 0;
  int64_t extent = 1;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis)
    extent += (tensor.shape[axis] - 1) * tensor.strides[axis];
  return extent;
}

} // namespace ingot::pt2
