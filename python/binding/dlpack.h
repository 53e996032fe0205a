// Tensors to and from any library that speaks DLPack.
#pragma once

#include <ingot/arrays.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

namespace ingot::python {

/// Views of a dictionary's tensors, which this keeps alive. Nothing is converted.
class Arrays {
public:
  /// Throws an InputError for a value that is no tensor in the host's memory.
  explicit Arrays(const nanobind::dict& tensors);

  std::span<const ArrayView> views() const { return views_; }

private:
  std::vector<nanobind::ndarray<nanobind::ro>> owners_;
  std::vector<ArrayView> views_;
};

/// An object with `__dlpack__` that shares the dense `elements`. `type` is as in an ArrayView.
nanobind::object exportTensor(std::shared_ptr<void> elements, std::string_view type,
                              const Shape& shape);

} // namespace ingot::python
