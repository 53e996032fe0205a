#include "python/binding/dlpack.h"

#include "runtime/base/refuse.h"

#include <algorithm>
#include <array>

namespace ingot::python {
namespace {

namespace nb = nanobind;
using Code = nb::dlpack::dtype_code;

/// A type's name is its kind's and its bits.
constexpr auto kKinds = std::to_array<std::pair<Code, std::string_view>>({
    {Code::Int, "int"},
    {Code::UInt, "uint"},
    {Code::Float, "float"},
    {Code::Bfloat, "bfloat"},
    {Code::Complex, "complex"},
    {Code::Bool, "bool"},
});

std::string nameOf(nb::dlpack::dtype type) {
  for (const auto& [code, kind] : kKinds) {
    if (type.code == static_cast<uint8_t>(code) && type.lanes == 1)
      return std::string(kind) + (code == Code::Bool ? "" : std::to_string(type.bits));
  }
  return fmt::format("a type of {} bits with DLPack's code {}", type.bits * type.lanes, type.code);
}

nb::dlpack::dtype typeNamed(std::string_view name) {
  for (const auto& [code, kind] : kKinds) {
    for (const uint8_t bits : {8, 16, 32, 64}) {
      if (const nb::dlpack::dtype type = {static_cast<uint8_t>(code), bits, 1};
          nameOf(type) == name)
        return type;
    }
  }
  refuse("DLPack has no type {}", name);
}

} // namespace

Arrays::Arrays(const nb::dict& tensors) {
  for (const auto [key, value] : tensors) {
    std::string name = nb::str(key).c_str();
    auto& array = owners_.emplace_back();
    // A view of PyTorch's may owe its elements a negation, which DLPack cannot say.
    const nb::object resolve = nb::getattr(value, "resolve_neg", nb::none());
    if (!nb::try_cast(resolve.is_none() ? nb::borrow(value) : resolve(), array, /*convert=*/false))
      refuse("'{}' is a {} that DLPack cannot read; give a dense tensor or array of numbers", name,
             nb::inst_name(value).c_str());
    if (array.device_type() != nb::device::cpu::value &&
        array.device_type() != nb::device::cuda_host::value)
      refuse("'{}' is not in the host's memory; call .cpu() on it", name);
    if (!array.data() && array.size() > 0)
      refuse("'{}' has a shape, but no elements", name);
    views_.push_back({.name = std::move(name),
                      .type = nameOf(array.dtype()),
                      .elementBytes = array.itemsize(),
                      .shape = {array.shape_ptr(), array.shape_ptr() + array.ndim()},
                      .strides = {array.stride_ptr(), array.stride_ptr() + array.ndim()},
                      .elements = array.data()});
  }
}

nb::object exportTensor(std::shared_ptr<void> elements, std::string_view type, const Shape& shape) {
  void* data = elements.get();
  const nb::capsule owner(new std::shared_ptr<void>(std::move(elements)), [](void* held) noexcept {
    delete static_cast<std::shared_ptr<void>*>(held);
  });
  const std::vector<size_t> sizes(shape.begin(), shape.end());
  return nb::cast(nb::ndarray<nb::array_api, nb::device::cpu>(data, sizes.size(), sizes.data(),
                                                              owner, nullptr, typeNamed(type)));
}

} // namespace ingot::python
