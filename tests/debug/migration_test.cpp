// The IR that programs of earlier formats hold, from which blame and the doctor compile a step
// again.

#include "frontend/driver/compile_module.h"
#include "runtime/program/reader.h"
#include "tests/support/expectations.h"

#include <ingot/ingot.h>

namespace ingot::test {
namespace {

// Compiled for x86-64-v3 from the dump after autodiff of: parameters q and k [1, 3, 1, 2], inputs v
// and bias [3]; loss = sum(attention(q, k, v, {.bias = bias})); SGD.
TEST(Migration, Format3sAttentionGivesTheGradientsOfItsOwnKernels) {
  const Program stored = Program::load("fixtures/program_v3_attention.ingot");
  const auto& source = items(rootOf(stored).source());
  const detail::ParsedModule parsed({reinterpret_cast<const char*>(source.data()), source.size()},
                                    "the program");
  const Values v = {1, -2, 0.5, 3, -1, 4};
  const Values bias = {5, 4, 5.5};
  const Batch batch = {{"v", v}, {"bias", bias}};
  Trainer migrated(detail::compileModule(parsed.get()));
  const StepResult result = migrated.step(batch);
  EXPECT_GT(result.gradNorm, 0);
#if defined(__x86_64__)
  Trainer original(stored);
  const double bound = tolerance(f32, {.roundings = 16, .terms = 4});
  EXPECT_TRUE(near({result.loss}, {original.step(batch).loss}, bound));
  for (const char* name : {"q", "k"})
    EXPECT_TRUE(near(migrated.gradient(name), original.gradient(name), bound)) << name;
#endif
}

} // namespace
} // namespace ingot::test
