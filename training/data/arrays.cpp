#include "runtime/base/element_types.h"
#include "runtime/base/refuse.h"
#include "runtime/program/reader.h"
#include "training/data/conversions.h"

#include <ingot/arrays.h>

#include <algorithm>

namespace ingot {

namespace {

/// The first axis from which on the elements lie without gaps, in row-major order.
size_t firstDenseAxis(const ArrayView& array) {
  size_t axis = array.shape.size();
  for (int64_t run = 1; axis > 0 && (array.shape[axis - 1] == 1 || array.strides[axis - 1] == run);)
    run *= array.shape[--axis];
  return axis;
}

/// Appends runs of `runBytes`, one for each position on the axes [axis, end).
std::byte* gather(const ArrayView& array, size_t axis, size_t end, size_t runBytes,
                  const std::byte* from, std::byte* to) {
  if (axis == end)
    return std::copy_n(from, runBytes, to);
  const int64_t stride = array.strides[axis] * static_cast<int64_t>(array.elementBytes);
  for (int64_t i = 0; i < array.shape[axis]; ++i)
    to = gather(array, axis + 1, end, runBytes, from + (i * stride), to);
  return to;
}

const TensorInfo& inputFor(const ArrayView& array, std::span<const TensorInfo> inputs) {
  const auto input = std::ranges::find(inputs, array.name, &TensorInfo::name);
  if (input == inputs.end())
    refuse("the program has no input '{}'", array.name);
  if (array.shape != input->shape)
    refuse("the input '{}' has the shape {}, but the batch has {}. Shapes are static: pad the "
           "batch, or drop a last one that is short",
           array.name, toString(input->shape), toString(array.shape));
  return *input;
}

Convert converterFor(const ArrayView& array, const TensorInfo& input) {
  const auto found = std::ranges::find(conversions(), array.type, &Conversion::torch);
  if (found == conversions().end() || found->input != input.dtype || array.type == "float64")
    refuse("the input '{}' takes {}, but the batch has {}; convert it first", array.name,
           input.dtype == f32   ? "float32, bfloat16 or float16"
           : input.dtype == i32 ? "integers"
                                : "bool",
           array.type);
  return found->convert;
}

} // namespace

std::shared_ptr<const void> denseElements(const ArrayView& array) {
  const size_t dense = firstDenseAxis(array);
  const size_t bytes = elementCount(array.shape) * array.elementBytes;
  if (dense == 0 || bytes == 0)
    return {std::shared_ptr<void>(), array.elements};
  const size_t runs = elementCount(Shape(array.shape.begin(), array.shape.begin() + dense));
  const std::shared_ptr<std::byte[]> copy(new std::byte[bytes]);
  gather(array, 0, dense, bytes / runs, static_cast<const std::byte*>(array.elements), copy.get());
  return copy;
}

template <class Element> void ArrayBatch::add(const ArrayView& array, const TensorInfo& input) {
  const Convert convert = converterFor(array, input);
  const size_t count = elementCount(array.shape);
  std::shared_ptr<const void> elements = denseElements(array);
  if (array.type != elementTypeOf(input.dtype).torch ||
      reinterpret_cast<uintptr_t>(elements.get()) % alignof(Element) != 0) {
    const std::shared_ptr<Element[]> converted(new Element[count]);
    if (!convert({static_cast<const std::byte*>(elements.get()), count * array.elementBytes},
                 std::as_writable_bytes(std::span(converted.get(), count))))
      refuse("the input '{}' has a value that does not fit int32", array.name);
    elements = converted;
  }
  batch_.emplace_back(array.name, std::span(static_cast<const Element*>(elements.get()), count));
  elements_.push_back(std::move(elements));
}

ArrayBatch::ArrayBatch(std::span<const TensorInfo> inputs, std::span<const ArrayView> arrays) {
  for (const ArrayView& array : arrays) {
    const TensorInfo& input = inputFor(array, inputs);
    if (input.dtype == f32)
      add<float>(array, input);
    else if (input.dtype == i32)
      add<int32_t>(array, input);
    else
      add<uint8_t>(array, input);
  }
}

std::vector<TensorInfo> predictionsOf(const Program& program) {
  const format::Program& root = rootOf(program);
  std::vector<TensorInfo> outputs;
  if (root.predict() >= 0) {
    for (const format::Tensor* output : items(root.entries()->Get(root.predict())->outputs()))
      outputs.push_back(describe(*output));
  }
  return outputs;
}

} // namespace ingot
