// Every bf16 value, to each fp8 format and back, against PyTorch.

#include "ir/element_types.h"
#include "ir/interpreter/array.h"
#include "runtime/base/elements.h"
#include "tests/support/device.h"
#include "tests/support/expectations.h"
#include "tests/support/fixture.h"

#include <ingot/compiler.h>
#include <ingot/ingot.h>

#include <bit>
#include <cmath>

namespace ingot::test {
namespace {

constexpr uint32_t kCount = 1 << 16;

class Fp8Casts : public testing::TestWithParam<DType> {
protected:
  Fp8Casts() {
    for (uint32_t bits = 0; bits < kCount; ++bits)
      inputs.push_back(std::bit_cast<float>(bits << 16U));
  }

  /// PyTorch's results within the range, and the largest number beyond it.
  void expectRounded(const Values& actual) const {
    const Fixture fixture("fp8_reference");
    const std::string name(toString(GetParam()));
    const auto bits = fixture.read<uint8_t>(name + "/bits");
    const Values numbers = fixture.read(name + "/numbers");
    const float largest = GetParam() == DType::e4m3 ? 448 : 57344;
    ASSERT_EQ(actual.size(), kCount);
    for (uint32_t i = 0; i < kCount; ++i) {
      const float x = inputs[i];
      const float expected = std::abs(x) > largest ? std::copysign(largest, x) : numbers[bits[i]];
      if (std::isnan(x))
        ASSERT_TRUE(std::isnan(actual[i])) << i;
      else
        ASSERT_EQ(std::bit_cast<uint32_t>(actual[i]), std::bit_cast<uint32_t>(expected)) << x;
    }
  }

  Values inputs;
};

TEST_P(Fp8Casts, InTheInterpreter) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  Values rounded = inputs;
  for (float& x : rounded)
    x = static_cast<float>(ir::roundTo(x, ir::elementType(context, GetParam())));
  expectRounded(rounded);
}

TEST_P(Fp8Casts, OnTheHost) {
  Values rounded = inputs;
  for (float& x : rounded) {
    std::byte element = {};
    storeElement(GetParam(), x, &element);
    x = loadElement(GetParam(), &element);
  }
  expectRounded(rounded);
}

TEST_P(Fp8Casts, InKernels) {
  // A graph has no fp8 tensors, so a tanh keeps the place of the casts.
  const auto roundInstead = [](mlir::ModuleOp module) {
    module.walk([](ir::TanhOp op) {
      ir::Builder b = ir::Builder::before(op);
      const mlir::Value narrow = b.cast(op.getX(), ir::elementType(*op.getContext(), GetParam()));
      op.getResult().replaceAllUsesWith(b.cast(narrow, b.getF32Type()));
      op.erase();
    });
  };
  Graph graph;
  graph.output("y", tanh(graph.input("x", f32, {kCount})));
  // Without fusion the bytes go through memory.
  for (const bool fusion : {true, false}) {
    Trainer trainer(
        compile(graph, onTestDevice({.fusion = fusion}), {{"round", "form-fma", roundInstead}}));
    expectRounded(trainer.predict({{"x", inputs}}).at("y"));
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, Fp8Casts, testing::Values(DType::e4m3, DType::e5m2),
                         [](const auto& each) { return std::string(toString(each.param)); });

} // namespace
} // namespace ingot::test
