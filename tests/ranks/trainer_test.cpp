// The Trainer and the training loop on several ranks, and how a job fails.

#include "runtime/ranks/world.h"
#include "tests/ranks/launch.h"
#include "tests/ranks/toy_ranks.h"
#include "tests/runtime/heap_counter.h"
#include "tests/runtime/refusal.h"
#include "tests/support/device.h"

#include <dlfcn.h>
#include <ingot/ingot.h>

#include <csignal>

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// The toy of one rank, with its gradients summed over all before `apply`.
format::ProgramT toyOnAllRanks() {
  format::ProgramT program = toyTraining();
  program.ranks = rankCount();
  program.data_ranks = std::make_unique<format::RankGroup>(1, rankCount());
  format::StepT& step = *program.steps[0];
  name(step.reports, "fault", 0);
  program.states[0]->purpose = format::Purpose::Fault;

  const format::Buffer gradient = *stateNamed(program, "$gradient").tensor->buffer;
  format::SpaceT& space = *program.spaces[0];
  const format::Buffer sum(0, (space.state_bytes + space.transient_bytes + 63) & -64,
                           gradient.size());
  space.transient_bytes += 64 + sum.size();
  auto& commands = program.entries[step.apply]->commands;
  commands[0]->action.AsLaunch()->calls[0]->arguments[1] = sum;
  commands[0]->after = {0};
  exchange(**commands.insert(commands.begin(), std::make_unique<format::CommandT>()),
           format::CollectiveKind::AllReduce, *program.data_ranks, {{gradient, sum}});
  return program;
}

/// Micro-batch i has i + 1 tokens, the ids i, i + 1, ... and i + 1 labels, whose mean is no float.
class Counting final : public Data {
public:
  explicit Counting(int64_t batches, int64_t unreadable = -1)
      : batches_(batches), unreadable_(unreadable) {}

  int64_t size() const override { return batches_; }
  int64_t read(int64_t index, BatchBuffer& buffer) const override {
    if (index == unreadable_)
      throw InputError("unreadable");
    buffer.clear();
    const std::span<int32_t> ids = buffer.add<int32_t>("ids", 6);
    const std::span<int32_t> labels = buffer.add<int32_t>("labels", 6);
    for (int i = 0; i < 6; ++i) {
      ids[i] = static_cast<int32_t>(index) + i;
      labels[i] = i <= index ? i * i : -100;
    }
    return index + 1;
  }

private:
  int64_t batches_, unreadable_;
};

const std::vector<int32_t> kIds = {1, 2, 3, 4, 5, 6};
const Batch kBatch = {{"ids", kIds}};

TEST(TrainingOnRanks, SharesOutTheDataAndMatchesOneRank) {
  if (ranOnRanks({2, 4}))
    return;
  Trainer alone(pack(toyTraining()), {.seed = 5, .threads = 1});
  Trainer shared(pack(toyOnAllRanks()), {.seed = 5, .threads = 1 + (thisRank() % 2)});
  const Counting data(100);
  const Counting heldOut(3);
  const TrainOptions options = {.steps = 3, .microBatches = 8, .validation = &heldOut};
  const TrainResult expected = train(alone, data, options);
  const TrainResult actual = train(shared, data, options);
  EXPECT_TRUE(sameBits(shared.get("weights"), alone.get("weights")));
  EXPECT_EQ(actual.lastStep.tokens, expected.lastStep.tokens);
  EXPECT_EQ(actual.validation->loss, expected.validation->loss);
  EXPECT_EQ(actual.validation->tokens, 6);
  EXPECT_THAT(shared.output("stream"), ElementsAre(5, 0, 2, 8 - rankCount() + thisRank()));

  shared.step(kBatch);
  const int64_t allocations = ownHeapAllocations();
  shared.step(kBatch);
  EXPECT_EQ(ownHeapAllocations(), allocations);

  EXPECT_EQ(shared.program().plan({.microBatches = 8}).flops, (800 / rankCount()) + 7);
  EXPECT_EQ(shared.program().plan().bytesSent, 2 * 1024 * (rankCount() - 1) / rankCount());
  EXPECT_EQ(Trainer(shared.program()).allocatedBytes(), shared.program().plan().peakBytes);
  EXPECT_EQ(threadCount(rootOf(shared.program()), 0), std::max(availableCores() / rankCount(), 1));
}

TEST(TrainingOnRanks, OneRanksBadInputIsEverybodys) {
  if (ranOnRanks({2}))
    return;
  const bool isSecond = thisRank() == 1;
  format::ProgramT other = toyOnAllRanks();
  stateNamed(other, "frozen").fill = thisRank();
  EXPECT_REFUSED("ranks 0 and 1 hold different programs", Trainer(pack(other)));
  other.ranks = 4;
  EXPECT_REFUSED("is for 4 ranks, but the job has 2", Trainer(pack(other)));
  const Program program = pack(toyOnAllRanks());
  EXPECT_REFUSED("rank 0 has the seed 0 and rank 1 has 1",
                 Trainer(program, {.seed = isSecond ? 1U : 0U}));
  EXPECT_REFUSED("cannot use -1 threads", Trainer(program, {.threads = isSecond ? -1 : 1}));
  EXPECT_REFUSED("the timeout must be more than 0", Trainer(program, {.timeoutSeconds = 0}));

  Trainer trainer(program, {.schedule = [](int64_t) { return 0.125; }});
  EXPECT_REFUSED("lacks the input 'ids', i32 [2,3] (on rank 1)",
                 trainer.step(isSecond ? Batch() : kBatch));
  EXPECT_REFUSED("out of step", trainer.accumulate(std::vector(isSecond ? 1 : 2, kBatch)));
  EXPECT_REFUSED("cannot share 3 micro-batches among 2",
                 train(trainer, Counting(9), {.steps = 1, .microBatches = 3}));
  EXPECT_REFUSED("unreadable (on rank 1)",
                 train(trainer, Counting(9, 1), {.steps = 1, .microBatches = 2}));
  EXPECT_REFUSED("unreadable (on rank 1)", validate(trainer, Counting(9, 3)));
  const std::vector<int32_t> ids = {1, 2, 3, 4, isSecond ? 256 : 5, 6};
  EXPECT_REFUSED("ids[1,1] is 256, outside [0, 256), in micro-batch 3 (on rank 1)",
                 trainer.accumulate(std::vector<Batch>{kBatch, {{"ids", ids}}}));
  EXPECT_EQ(trainer.hyperparameter("rate"), 0.5);
  EXPECT_EQ(trainer.step(kBatch).step, 1);

  const auto fail = [&] {
    if (isSecond)
      throw std::runtime_error("broken");
  };
  EXPECT_EQ(errorOf<Error>([&] { together(fail); }), "broken (on rank 1)");
}

TEST(TrainingOnRanks, ABadIndexOnOneRankLeavesNoTrace) {
  if (ranOnRanks({2}))
    return;
  Graph g;
  g.minimize(sum(nn::embedding(g.root() / "table", g.input("ids", i32, {6}), 8, 2)), AdamW{});
  const Program program = compile(g, onTestDevice({.sharding = {.ranks = 2, .zero = 3}}));
  const std::vector<int32_t> ids = {1, 2, 3, 4, thisRank() == 1 ? 8 : 5, 6};
  const std::vector<Batch> bad = {{{"ids", ids}}, kBatch};
  const std::vector<Batch> good = {kBatch, kBatch};

  Trainer spared(program, {.threads = 1});
  Trainer troubled(program, {.threads = 1});
  const char* message = "ids[4] is 8, outside [0, 8), in micro-batch 1 (on rank 1)";
  EXPECT_REFUSED(message, troubled.accumulate(bad));
  EXPECT_REFUSED(message, troubled.advance(bad, 1));
  EXPECT_REFUSED("ids[4] is 8", troubled.evaluate(bad[0]));
  for (int step = 0; step < 2; ++step)
    EXPECT_EQ(troubled.accumulate(good).loss, spared.accumulate(good).loss);
  EXPECT_TRUE(sameBits(troubled.get("table/weight"), spared.get("table/weight")));
  EXPECT_EQ(troubled.gradient("table/weight"),
            Values({0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0}));
}

TEST(Hosts, TellEachOther) {
  if (ranOnRanks({3}))
    return;
  const World world = World::job();
  EXPECT_THAT(world.allGather(10 * world.rank()), ElementsAre(0, 10, 20));
  EXPECT_EQ(world.max(-world.rank() - 4), -4);
  EXPECT_TRUE(world.any(world.rank() == 2));
  EXPECT_FALSE(world.any(false));
  for (int root = 0; root < 3; ++root)
    EXPECT_EQ(world.broadcastText(std::string(world.rank(), 'x'), root), std::string(root, 'x'));
  EXPECT_EQ(world.neighbours().position, world.rank());
  EXPECT_EQ(world.neighbours().count, 3);
}

TEST(Hosts, OneRankLoadsNoMpi) {
  if (ranOnRanks({2}))
    return;
  Trainer(pack(toyTraining())).step(kBatch);
  EXPECT_EQ(dlopen("libmpi.so.40", RTLD_LAZY | RTLD_NOLOAD), nullptr);
}

TEST(Hosts, ALauncherThatMpiDoesNotKnowIsRefused) {
  if (ranOnRanks({1}))
    return;
  setenv("OMPI_COMM_WORLD_SIZE", "2", 1);
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_REFUSED("2 processes were started, but Open MPI sees 1", rankCount());
}

TEST(Hosts, MayOwnMpi) {
  if (ranOnRanks({2}))
    return;
  void* mpi = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
  ASSERT_EQ(reinterpret_cast<int (*)(int*, char***)>(dlsym(mpi, "MPI_Init"))(nullptr, nullptr), 0);
  Trainer trainer(pack(toyOnAllRanks()));
  trainer.step(kBatch);
  EXPECT_EQ(trainer.get("weights")[1], 0.5);
  EXPECT_EQ(reinterpret_cast<int (*)()>(dlsym(mpi, "MPI_Finalize"))(), 0);
}

/// What a job prints when its second rank does this in the middle of a step.
std::string outputAfter(void (*mishap)(), double timeoutSeconds) {
  if (!isLaunched()) {
    const JobResult job = launchThisTest(2);
    EXPECT_NE(job.status, 0);
    return job.out + job.err;
  }
  // Starting may take longer than the timeout.
  const Program program = pack(toyOnAllRanks());
  together({});
  Trainer trainer(program, {.threads = 1, .timeoutSeconds = timeoutSeconds});
  trainer.stage({&kBatch, 1});
  if (thisRank() == 1)
    mishap();
  const std::string message = errorOf<Error>([&] { trainer.runStaged(); });
  // It stays broken, and even a success cannot leave the other rank behind.
  if (errorOf<Error>([&] { trainer.step(kBatch); }) == message)
    std::puts(message.c_str());
  std::exit(0);
}

TEST(FailingRank, ThatStallsEndsTheJobAfterTheTimeout) {
  EXPECT_THAT(outputAfter([] { pause(); }, 2), HasSubstr("rank 0 has waited 2 s for rank 1"));
}

TEST(FailingRank, ThatExitsEndsTheJobSooner) {
  EXPECT_THAT(outputAfter([] { std::exit(0); }, 600), HasSubstr("rank 1, which has exited"));
}

TEST(FailingRank, ThatIsKilledEndsTheJob) {
  EXPECT_THAT(outputAfter([] { std::raise(SIGKILL); }, 600), HasSubstr("signal 9"));
}

} // namespace
} // namespace ingot::test
