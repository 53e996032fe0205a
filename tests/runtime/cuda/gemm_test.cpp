// The stand-in offers wrong algorithms first, so an exact result also shows that they are shunned.

#include "runtime/base/elements.h"
#include "runtime/program/reader.h"
#include "tests/runtime/cuda/knob.h"
#include "tests/runtime/cuda/toy_programs.h"

#include <gmock/gmock.h>
#include <ingot/trainer.h>
#include <ingot/warnings.h>

#include <array>

namespace ingot::test {
namespace {

using format::Element;
using Values = std::vector<float>;

constexpr float kUntouched = 77;

/// Whole numbers that 16 bits hold, though not their products.
Values wholeNumbers(int stride) {
  Values values(ToyGemm::kElements);
  for (int i = 0; i < ToyGemm::kElements; ++i)
    values[i] = static_cast<float>((i * stride % 121) - 60);
  return values;
}

const Values kLhs = wholeNumbers(17);
const Values kRhs = wholeNumbers(29);
const Values kBias = wholeNumbers(41);

Trainer run(const ToyGemm& gemm) {
  Trainer trainer(pack(gpuGemm(gemm)));
  trainer.set("lhs", kLhs);
  trainer.set("rhs", kRhs);
  trainer.set("bias", kBias);
  trainer.set("result", Values(ToyGemm::kElements, kUntouched));
  trainer.predict({});
  return trainer;
}

/// It must warn if it does, and only then.
bool fallsBack(const ToyGemm& gemm) {
  int warnings = 0;
  const WarningHandler former = setWarningHandler([&](std::string_view) { ++warnings; });
  const bool result = run(gemm).get("fallback").at(0) == 1;
  setWarningHandler(former);
  EXPECT_EQ(warnings, result ? 1 : 0);
  return result;
}

Values expectedOf(const ToyGemm& gemm) {
  Values result(ToyGemm::kElements, kUntouched);
  for (int64_t i = 0; i < gemm.batch; ++i) {
    for (int64_t row = 0; row < ToyGemm::kRows; ++row) {
      for (int64_t column = 0; column < ToyGemm::kColumns; ++column) {
        double sum = gemm.biasOffset < 0 ? 0 : kBias[gemm.biasOffset + column];
        for (int64_t k = 0; k < ToyGemm::kDepth; ++k)
          sum += kLhs[gemm.lhs.at(i, row, k)] * kRhs[gemm.rhs.at(i, k, column)];
        std::array<std::byte, sizeof(float)> element = {};
        storeElement(dtypeOf(gemm.result), sum, element.data());
        result[gemm.out.at(i, row, column)] = loadElement(dtypeOf(gemm.result), element.data());
      }
    }
  }
  return result;
}

TEST(SimulatedGemm, RoundsOnceInEveryPairOfTypes) {
  for (const Element operands : {Element::F32, Element::BF16, Element::F16}) {
    for (const Element result : {operands, Element::F32}) {
      const ToyGemm gemm = {.operands = operands, .result = result, .biasOffset = 8};
      EXPECT_EQ(run(gemm).get("result"), expectedOf(gemm));
    }
  }
}

TEST(SimulatedGemm, TakesTransposedPaddedSharedAndUnalignedOperands) {
  using View = ToyGemm::View;
  for (const View& lhs : {View{0, 32, 8, 1}, View{3, 23, 1, 4}, View{0, 0, 5, 1}}) {
    for (const View& rhs : {View{1, 40, 7, 1}, View{16, 32, 1, 8}}) {
      const ToyGemm gemm = {Element::BF16, Element::F32, 3, lhs, rhs, {5, 21, 6, 1}};
      EXPECT_EQ(run(gemm).get("result"), expectedOf(gemm));
    }
  }
}

TEST(SimulatedGemm, FallsBackWhenTheLibraryOffersNothingGood) {
  EXPECT_FALSE(fallsBack({}));
  for (const char* offers : {"bad", "none", "unsupported"}) {
    const Knob algorithms("INGOT_SIM_ALGORITHMS", offers);
    EXPECT_TRUE(fallsBack({})) << offers;
  }
}

TEST(SimulatedGemm, FallsBackWhereTheLibraryIsKnownToFail) {
  EXPECT_TRUE(fallsBack({.biasOffset = 1}));
  const Knob capability("INGOT_SIM_COMPUTE_CAPABILITY", "120");
  EXPECT_FALSE(fallsBack({.batch = 2}));
  EXPECT_TRUE(fallsBack({.batch = 2, .lhs = {0, 0, 5, 1}}));
}

TEST(SimulatedGemm, ItsFirstRunLeavesNoTraceInTheState) {
  EXPECT_THAT(Trainer(pack(gpuGemm({}))).get("result"), testing::Each(0));
}

TEST(Roofline, IsTheSlowerOfArithmeticAndMemory) {
  const auto estimate = [](Element operands, uint64_t flops, uint64_t bytes) {
    format::ProgramT program = gpuGemm({.operands = operands});
    program.modules[0]->arch = "sm_90a";
    program.entries[0]->commands[0]->flops = flops;
    program.entries[0]->commands[0]->bytes = bytes;
    const Plan plan = pack(program).plan();
    EXPECT_EQ(plan.bytesMoved, bytes);
    EXPECT_EQ(plan.roofline->gpu, "H100 SXM");
    return plan.roofline->milliseconds;
  };
  EXPECT_DOUBLE_EQ(estimate(Element::BF16, 989e9, 3350e5), 1);
  EXPECT_DOUBLE_EQ(estimate(Element::BF16, 989e9, 3350e7), 10);
  EXPECT_DOUBLE_EQ(estimate(Element::F32, 67e9, 0), 1);
}

} // namespace
} // namespace ingot::test
