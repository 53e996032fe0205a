// Batches from the arrays of other libraries, which have shapes, strides and types of their own.
#pragma once

#include <ingot/batch.h>
#include <ingot/program.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace ingot {

/// An array in the host's memory, as DLPack describes one. The elements stay the caller's.
struct ArrayView {
  std::string name;
  /// As PyTorch and NumPy spell it: "float32", "bfloat16", "int64", "uint8", "bool".
  std::string type;
  size_t elementBytes = 0;
  Shape shape;
  /// In elements. They may be 0 or negative.
  std::vector<int64_t> strides;
  /// The element whose coordinates are all 0.
  const void* elements = nullptr;
};

/// The elements in row-major order: the array's own if they lie so, and otherwise a copy.
std::shared_ptr<const void> denseElements(const ArrayView& array);

/// A Batch of arrays, which must outlive it. No value changes on the way: 16-bit floats widen, any
/// integer that fits becomes an i32, and float64 is refused. Throws an InputError for an array
/// without an input of its name, shape and kind of type.
class ArrayBatch {
public:
  /// `inputs` are `Program::inputs`.
  ArrayBatch(std::span<const TensorInfo> inputs, std::span<const ArrayView> arrays);

  const Batch& batch() const { return batch_; }

private:
  template <class Element> void add(const ArrayView& array, const TensorInfo& input);

  Batch batch_;
  std::vector<std::shared_ptr<const void>> elements_;
};

/// What `Trainer::predict` gives, with the shapes.
std::vector<TensorInfo> predictionsOf(const Program& program);

} // namespace ingot
