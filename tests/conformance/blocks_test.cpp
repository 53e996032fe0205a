// Shapes that a CPU's kernels cover by register blocks: narrow rows, transposes, stencils and
// products with few columns. Each has whole blocks and a remainder at 4, 8 and 16 lanes.

#include "tests/conformance/oracle.h"
#include "tests/support/device.h"
#include "tests/support/expectations.h"

#include <gtest/gtest.h>

namespace ingot::test {
namespace {

void narrowLoops(Experiment& e) {
  for (const int64_t width : {2, 3, 7}) {
    const Tensor x = e.input({37, width});
    const Tensor row = cast(e.scope().iota(width), f32);
    const Tensor y = matmul(x, e.parameter({width, width})) * e.input({37, 1}) + row;
    e.observe(where(y > 0, y, e.parameter({width})));
  }
  e.observe(e.input({19, 22}) * e.input({22}) + e.input({19, 1}));
  e.observe(e.input({2745, 3}) > e.input({3}));
  e.observe(nn::dropout(e.scope(), e.input({5, 3, 3}), 0.3) * e.input({3, 1}));
}

void transposes(Experiment& e) {
  const Tensor x = matmul(e.input({83, 3}), e.parameter({3, 37}));
  e.observe(transpose(x) + e.input({37, 83}));
  e.observe(transpose(e.input({19, 21}) > 0));
  e.observe(permute(e.input({2, 3, 35}), {0, 2, 1}));
  e.observe(permute(e.input({3, 2, 2, 5, 19}), {0, 3, 1, 4, 2}));
  e.observe(permute(e.input({9, 19, 21}), {2, 1, 0}));
  e.observe(concat({e.input({35, 1}), e.input({35, 1}), e.input({35, 1})}, 1));
}

void reductions(Experiment& e) {
  e.observe(softmax(matmul(e.input({37, 3}), e.parameter({3, 5}))));
  e.observe(nn::layerNorm(e.scope(), e.input({7, 3, 11})));
  e.observe(sum(square(e.input({5, 1, 3}) - e.input({19, 3})), -1));
  e.observe(max(e.integers({21, 6}, 100), -1));
  e.observe(min(e.input({7, 9, 3}), 1));
  e.observe(sum(e.input({327, 19}), 0));
  for (const int64_t columns : {3, 83})
    e.observe(softmax(e.input({2, 5, columns}), 1));
}

void indexing(Experiment& e) {
  for (const int64_t width : {1, 3, 12, 17}) {
    const Tensor rows = take(e.input({150, width}), e.integers({1061}, 150));
    const Tensor sums = scatterAdd(e.input({75, width}), e.integers({1061}, 75), tanh(rows));
    e.observe(sums * e.input({75, 1}));
  }
}

void products(Experiment& e) {
  for (const int64_t side : {2, 3})
    e.observe(matmul(e.input({37, side, side}), e.input({37, side, side})));
  e.observe(matmul(e.input({19, 1, 21}), e.input({19, 21, 1})));
  e.observe(tanh(matmul(e.input({71, 37}), e.parameter({37, 3}, 0.2), e.parameter({3}))));
  e.observe(matmul(e.input({11, 301}), e.parameter({301, 19}, 0.1)));
}

void convolutions(Experiment& e) {
  const Tensor x = e.input({2, 3, 6, 20});
  e.observe(nn::conv(e.scope(), x, 20, {.padding = 1, .groups = 20}));
  e.observe(nn::conv(e.scope(), x, 20, {.padding = 1, .groups = 5}));
  e.observe(nn::conv(e.scope(), e.input({1, 4, 21, 7}), 3));
}

/// A concat is made right in an output, and in the gradient of what was sliced.
void concats(Experiment& e) {
  const Tensor weight = e.parameter({9, 40});
  const Tensor corner = slice(slice(weight, 0, 2, 7), 1, 3, 22);
  e.observe(pad(pad(matmul(e.input({6, 5}), corner), 0, 1, 2), 1, 2, 1));
}

struct Kind {
  const char* name;
  void (*build)(Experiment&);
  int64_t terms;
};

constexpr Kind kKinds[] = {{"narrowLoops", narrowLoops, 2745},
                           {"transposes", transposes, 83},
                           {"reductions", reductions, 327},
                           {"indexing", indexing, 1061},
                           {"products", products, 301},
                           {"convolutions", convolutions, 63},
                           {"concats", concats, 40}};

/// Other vector widths choose other blocks, or none, and must add in the same order.
void expectSameBitsAtEveryWidth(Experiment& e, DType precision) {
  if (isOnGpu())
    GTEST_SKIP() << "a GPU has one width";
  const Observation expected = e.run({.precision = precision});
  for (const char* arch : {"simulated-x86-64-v3", "simulated-neoverse-n1"}) {
    const Observation actual = e.run({.precision = precision, .arch = arch});
    for (const auto& [name, values] : expected)
      EXPECT_TRUE(sameBits(actual.at(name), values)) << name << " differs on " << arch;
  }
}

class Blocks : public testing::TestWithParam<Kind> {
protected:
  Blocks() { GetParam().build(e); }

  Experiment e;
};
using LongBlocks = Blocks;

TEST_P(Blocks, Conform) {
  for (const DType precision : {f32, bf16})
    expectConforms(e, precision, GetParam().terms);
}

TEST_P(Blocks, KeepTheirBitsAtEveryWidth) { expectSameBitsAtEveryWidth(e, f32); }

TEST_P(LongBlocks, ConformInF16) { expectConforms(e, f16, GetParam().terms); }

TEST_P(LongBlocks, KeepTheirBitsAtEveryWidthIn16Bits) {
  for (const DType precision : {bf16, f16})
    expectSameBitsAtEveryWidth(e, precision);
}

std::string nameOf(const testing::TestParamInfo<Kind>& info) { return info.param.name; }

INSTANTIATE_TEST_SUITE_P(Kinds, Blocks, testing::ValuesIn(kKinds), nameOf);
INSTANTIATE_TEST_SUITE_P(LongKinds, LongBlocks, testing::ValuesIn(kKinds), nameOf);

} // namespace
} // namespace ingot::test
