// A nest is a Tensor, or a container, pair or tuple of nests.
#pragma once

#include <ingot/tensor.h>

#include <tuple>
#include <type_traits>
#include <vector>

namespace ingot::detail {

template <class Nest, class Visit> void forEachTensor(Nest& nest, const Visit& visit) {
  if constexpr (std::is_same_v<std::remove_const_t<Nest>, Tensor>) {
    visit(nest);
  } else if constexpr (requires { nest.begin(); }) {
    for (auto& part : nest)
      forEachTensor(part, visit);
  } else {
    std::apply([&](auto&... part) { (forEachTensor(part, visit), ...); }, nest);
  }
}

template <class Nest> std::vector<Tensor> tensorsOf(const Nest& nest) {
  std::vector<Tensor> tensors;
  forEachTensor(nest, [&](const Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

/// `nest` with `tensors` in place of its own.
template <class Nest> Nest refilled(Nest nest, const std::vector<Tensor>& tensors) {
  auto next = tensors.begin();
  forEachTensor(nest, [&](Tensor& tensor) { tensor = *next++; });
  return nest;
}

} // namespace ingot::detail
