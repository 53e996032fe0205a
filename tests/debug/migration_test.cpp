// The IR that programs of earlier formats hold, from which blame and the doctor compile a step
// again.

#include "frontend/driver/compile_module.h"
#include "runtime/program/reader.h"
#include "tests/support/expectations.h"
#include "tests/support/scratch_folder.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <ingot/compiler.h>
#include <ingot/ingot.h>

namespace ingot::test {
namespace {

// Compiled for x86-64-v3 from the dump after autodiff of: parameters q and k [1, 3, 1, 2], inputs v
// and bias [3]; loss = sum(attention(q, k, v, {.bias = bias})); SGD.
TEST(Migration, Format3sAttentionGivesTheGradientsOfItsOwnKernels) {
  const Program stored = Program::load("fixtures/program_v3_attention.ingot");
  const detail::ParsedModule parsed(stored);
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

/// What each state belongs to, by its name.
std::map<std::string, std::tuple<int, std::string, format::Purpose>>
fieldsOf(const Program& program) {
  std::map<std::string, std::tuple<int, std::string, format::Purpose>> fields;
  const auto& states = items(rootOf(program).states());
  for (const format::State* state : states)
    fields[state->tensor()->name()->str()] = {
        state->step(),
        state->parameter() < 0 ? "" : states[state->parameter()]->tensor()->name()->str(),
        state->purpose()};
  return fields;
}

// Compiled for x86-64-v3 in f16, with selective recompute, from: w [2], all ones; x [2], with a
// gradient; loss = sum(w x) / 1024; the user's state "seen" takes x. The optimizer is the user's,
// at rate 0.25: it keeps the "sum" of the gradients, subtracts that, and counts the shared "steps".
TEST(Migration, Format3sStatesGetTheFieldsThatTheirNamesHeld) {
  const Program stored = Program::load("fixtures/program_v3_states.ingot");
  const detail::ParsedModule parsed(stored);
  EXPECT_EQ(ir::kMemory.of(parsed.get()).getRecompute(), ir::RecomputeLevel::selective);
  const Program again = detail::compileModule(parsed.get());
  EXPECT_EQ(fieldsOf(stored), fieldsOf(again));
  EXPECT_EQ(fieldsOf(stored).at("$train/optimizer/w/$sum"),
            std::tuple(0, "w", format::Purpose::None));

  const Values first = {1024, 2048};
  const Values second = {3072, 0};
  const std::vector<Batch> batches = {{{"x", first}}, {{"x", second}}};
  const ScratchFolder folder;
  Trainer begun(again);
  begun.setHyperparameter("loss_scale", 4);
  begun.advance(batches, 1);
  begun.save(folder.path() / "partial");
#if defined(__x86_64__)
  Trainer resumed(stored);
#else
  Trainer resumed(again);
#endif
  resumed.load(folder.path() / "partial");
  EXPECT_EQ(resumed.accumulate(batches).loss, 3);
  EXPECT_EQ(resumed.get("w"), (Values{0.5, 0.75}));
  EXPECT_EQ(resumed.get("seen"), (Values{2048, 1024}));
}

/// Each collective's kind and group, then each parameter's partition.
std::vector<std::string> layoutOf(const Program& program) {
  const auto describe = [](const std::unique_ptr<format::RankGroup>& group) {
    return group ? fmt::format("{} ranks, {} apart", group->size(), group->stride()) : "none";
  };
  const std::unique_ptr<format::ProgramT> tables(rootOf(program).UnPack());
  std::vector<std::string> lines = {describe(tables->data_ranks)};
  for (const auto& command : tables->entries.at(tables->predict)->commands)
    if (const format::CollectiveT* collective = command->action.AsCollective())
      lines.push_back(EnumNameCollectiveKind(collective->kind) +
                      (" of " + describe(collective->group)));
  for (const auto& state : tables->states) {
    if (!state->partition)
      continue;
    lines.push_back(state->tensor->name + " in shards of " + describe(state->partition->shards));
    for (const auto& split : state->partition->splits)
      lines.push_back(fmt::format("axis {} in {} over {}", split->axis, toString(split->segments),
                                  describe(split->group)));
  }
  return lines;
}

// Compiled for x86-64-v3 and 8 ranks (tensor 2, experts 2, ZeRO 3) from the dump after
// expert-parallel of: y = x w, with two experts' w [2, 4, 4] split by rows; a padded split of bias.
TEST(Migration, Format3sGroupsOfRanksBecomeMeshAxes) {
  const Program stored = Program::load("fixtures/program_v3_sharded.ingot");
  const detail::ParsedModule parsed(stored);
  const std::vector<std::string> expected = layoutOf(stored);
  EXPECT_THAT(expected, testing::IsSupersetOf({"AllReduce of 2 ranks, 1 apart",
                                               "AllToAll of 2 ranks, 2 apart",
                                               "w in shards of 2 ranks, 4 apart"}));
  EXPECT_THAT(layoutOf(detail::compileModule(parsed.get())),
              testing::UnorderedElementsAreArray(expected));
}

} // namespace
} // namespace ingot::test
