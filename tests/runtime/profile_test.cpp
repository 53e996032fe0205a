#include "runtime/profile/recorder.h"
#include "runtime/profile/sums.h"
#include "runtime/program/reader.h"
#include "tests/runtime/scratch_files.h"

#include <gmock/gmock.h>
#include <ingot/runtime.h>

namespace ingot::test {
namespace {

using testing::HasSubstr;

constexpr int64_t kMillisecond = 1'000'000;

TEST(Profile, ThreadsWithoutWorkAreIdleInTheCallThatTheyWaitFor) {
  const Program program = Program::load("fixtures/program_v4.ingot");
  const format::Program& root = rootOf(program);
  const auto& commands = *root.entries()->Get(root.steps()->Get(0)->apply())->commands();
  const auto span = [&](int command, uint32_t thread, int64_t start, int64_t end) {
    return Span{commands[command], 0, thread, start * kMillisecond, end * kMillisecond};
  };
  Recorder recorder(root, /*threads=*/2, /*tracedSteps=*/1);
  for (int step = 0; step < 2; ++step) {
    // Thread 1 waits 4 ms for the first call; both wait 2 ms for the second, which one runs alone.
    recorder.add(std::array{span(0, 0, 0, 10), span(0, 1, 0, 6), span(1, 1, 12, 18)});
    recorder.addStep(nowInNanoseconds(), /*hasEnded=*/true);
  }
  Profile profile = recorder.finish(World());
  std::erase_if(profile.calls, [](const ProfileRow& row) { return row.cost.calls == 0; });
  ASSERT_EQ(profile.calls.size(), 2);
  EXPECT_EQ(profile.calls[0].cost.calls, 1);
  EXPECT_DOUBLE_EQ(profile.calls[0].cost.milliseconds, 10);
  EXPECT_DOUBLE_EQ(profile.calls[0].cost.idleMilliseconds, 2);
  EXPECT_DOUBLE_EQ(profile.calls[1].cost.milliseconds, 8);
  EXPECT_DOUBLE_EQ(profile.calls[1].cost.idleMilliseconds, 5);
  EXPECT_DOUBLE_EQ(profile.ranks[0].busy, 11);
  EXPECT_EQ(profile.events.size(), 4);
}

TEST(Profile, EqualLayersShareARow) {
  const auto call = [](const char* layer, const char* shape, double milliseconds) {
    return ProfileRow{.kernel = "k",
                      .shape = shape,
                      .layer = layer,
                      .cost = {.calls = 1, .milliseconds = milliseconds}};
  };
  Profile profile = {.calls = {call("stage/1/block/0", "[8]", 1), call("stage/1/block/1", "[8]", 2),
                               call("stage/2/block/0", "[4]", 4), call("head", "[4]", 0.5)}};
  addSums(profile);
  std::vector<std::pair<std::string, double>> layers;
  layers.reserve(profile.layers.size());
  for (const LayerProfile& layer : profile.layers)
    layers.emplace_back(layer.path, layer.cost.milliseconds);
  EXPECT_EQ(layers,
            (decltype(layers){{"stage/2/block/0", 4}, {"stage/1/block/*", 3}, {"head", .5}}));
  ASSERT_EQ(profile.kernels.size(), 2);
  EXPECT_EQ(profile.kernels[0].layer, "*");
  EXPECT_EQ(profile.total.milliseconds, 7.5);
}

TEST(Profile, ATraceEscapesNames) {
  const ScratchFiles folder;
  writeTrace({.calls = {{.kernel = "k", .layer = "a\"b\\\n\xff"}},
              .tracks = {"thread 0"},
              .events = {{.call = 0}}},
             folder / "trace.json");
  EXPECT_THAT(folder.read("trace.json"), HasSubstr(R"("name":"a\"b\\\n� k")"));
}

#if defined(__x86_64__)

TEST(Profile, HoldsTheStepsBetweenItsStartAndItsEnd) {
  Trainer trainer(Program::load("fixtures/program_v4.ingot"));
  const std::vector<float> x(4, 0);
  EXPECT_THROW(trainer.stopProfile(), InputError);
  trainer.startProfile();
  EXPECT_THROW(trainer.startProfile(), InputError);
  EXPECT_EQ(trainer.step({{"x", x}}).loss, 0);
  trainer.evaluate({{"x", x}});
  const Profile profile = trainer.stopProfile();
  EXPECT_EQ(profile.steps, 1);
  EXPECT_NEAR(profile.total.launches, trainer.program().plan().launches, 1e-9);
  EXPECT_THAT(toString(profile), HasSubstr("update"));
}

#endif

} // namespace
} // namespace ingot::test
