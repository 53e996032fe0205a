// Compares functions with PyTorch's, by the cases of fixtures/make_functional_reference.py.
#pragma once

#include "tests/support/probe.h"

#include <ingot/functional.h>

#include <map>

namespace ingot::test {

/// Gives one of the fixture's inputs by its name. An f32 one is a parameter of the case's own.
using In = const std::function<Tensor(const std::string&)>&;
using Cases = std::map<std::string, std::function<Tensor(In)>>;

enum class Bound : uint8_t {
  /// Each element's error is relative to that element.
  perElement,
  /// Relative to the tensor's largest finite element, since sums cancel.
  perTensor,
  /// The same, and products round to the precision.
  withProducts,
};

/// The cases must be all of the group's. Compares their shapes, values and gradients.
void expectAsInPyTorch(const std::string& group, const Cases& cases, Bound bound, DType precision);

} // namespace ingot::test

/// Compares a group in f32, and among the long tests in bf16 and f16.
#define TEST_AGAINST_PYTORCH(Suite, group, cases, bound)                                           \
  TEST(Suite, MatchPyTorch) { expectAsInPyTorch(group, cases, bound, f32); }                       \
  TEST(Long##Suite, MatchPyTorchIn16Bits) {                                                        \
    expectAsInPyTorch(group, cases, bound, bf16);                                                  \
    expectAsInPyTorch(group, cases, bound, f16);                                                   \
  }
