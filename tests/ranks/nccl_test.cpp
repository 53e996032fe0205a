// Faults planted in the use of NCCL, which its stand-in must catch, and in the simulated machine,
// which the runtime must survive.

#include "runtime/cuda/context.h"
#include "runtime/ranks/world.h"
#include "tests/ranks/launch.h"
#include "tests/ranks/toy_ranks.h"
#include "tests/runtime/cuda/knob.h"
#include "tests/runtime/refusal.h"

#include <ingot/trainer.h>
#include <nccl.h>

#include <bit>

namespace ingot::test {
namespace {

using format::CollectiveKind;
using testing::HasSubstr;

/// A communicator of all ranks, and 64 floats on the GPU.
class Session {
public:
  Session() {
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    EXPECT_EQ(ncclCommInitRankConfig(&comm, rankCount(), World::job().allGather(id)[0], thisRank(),
                                     &config),
              ncclInProgress);
    settle();
    cuda::driver().memAlloc(memory_.slot(), 64 * sizeof(float));
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { ncclCommAbort(comm); }

  float* at(int index) const {
    return std::bit_cast<float*>(static_cast<CUdeviceptr>(memory_)) + index;
  }

  void settle() const {
    for (ncclResult_t state = ncclInProgress; state == ncclInProgress;)
      ncclCommGetAsyncError(comm, &state);
  }

  /// What the GPU says when the calls have run.
  std::string run() const {
    settle();
    testing::internal::CaptureStderr();
    const CUresult result = cuda::driver().streamSynchronize.attempt(stream);
    const std::string message = testing::internal::GetCapturedStderr();
    EXPECT_EQ(result == CUDA_SUCCESS, message.empty());
    return message;
  }

  const cuda::Context context;
  const cuda::DriverHandle<CUstream> stream = cuda::createStream();
  ncclComm_t comm = nullptr;

private:
  cuda::DriverHandle<CUdeviceptr> memory_{cuda::driver().memFree};
};

TEST(SimulatedNccl, CatchesMisuse) {
  if (ranOnRanks({2}))
    return;
  const int rank = thisRank();
  const auto refused = [](ncclResult_t result) {
    return result == ncclInProgress ? "" : std::string(ncclGetLastError(nullptr));
  };
  const auto sum = [](const Session& s, int to, size_t count, ncclDataType_t type = ncclFloat32) {
    return ncclAllReduce(s.at(0), s.at(to), count, type, ncclSum, s.comm, s.stream);
  };
  const auto gather = [](const Session& s, int from) {
    return ncclAllGather(s.at(from), s.at(8), 4, ncclFloat32, s.comm, s.stream);
  };
  const auto send = [&](const Session& s, size_t count) {
    return ncclSend(s.at(0), count, ncclFloat32, 1 - rank, s.comm, s.stream);
  };
  {
    const Session s;
    EXPECT_THAT(refused(sum(s, 1, 4)), HasSubstr("overlap"));
    EXPECT_THAT(refused(sum(s, 61, 4)), HasSubstr("not inside one allocation"));
    EXPECT_THAT(refused(gather(s, 12 - (4 * rank))), HasSubstr("overlap"));
    ncclGroupStart();
    for (const int peer : {0, 1}) {
      ncclSend(s.at(4 * peer), 4, ncclFloat32, peer, s.comm, s.stream);
      ncclRecv(s.at(4 * peer), 4, ncclFloat32, peer, s.comm, s.stream);
    }
    EXPECT_THAT(refused(ncclGroupEnd()), HasSubstr("overlap"));
    cuda::driver().streamBeginCapture(s.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    EXPECT_THAT(refused(sum(s, 8, 4)), HasSubstr("first run is in a capture"));
    EXPECT_THAT(refused(send(s, 4)), HasSubstr("first run is in a capture"));
    cuda::DriverHandle<CUgraph> graph(cuda::driver().graphDestroy);
    cuda::driver().streamEndCapture(s.stream, graph.slot());
    EXPECT_THAT(refused(ncclReduceScatter(s.at(0), s.at(4 - (4 * rank)), 4, ncclFloat32, ncclSum,
                                          s.comm, s.stream)),
                HasSubstr("overlap"));
    EXPECT_EQ(refused(gather(s, 8 + (4 * rank))), "");
    EXPECT_THAT(refused(sum(s, 0, 4)), HasSubstr("has not finished its last call"));
    EXPECT_EQ(s.run(), "");
    EXPECT_THAT(
        refused(ncclAllGather(s.at(0), s.at(8), 4, ncclFloat32, s.comm, cuda::createStream())),
        HasSubstr("another stream"));
  }
  const auto faultOf = [](const auto& calls) {
    const Session s;
    calls(s);
    return s.run();
  };
  EXPECT_THAT(faultOf([&](const Session& s) { sum(s, 8, 4 + rank); }), HasSubstr("(count 5"));
  EXPECT_THAT(faultOf([&](const Session& s) { sum(s, 8, 4, rank == 0 ? ncclInt32 : ncclFloat32); }),
              HasSubstr("type 2"));
  EXPECT_THAT(faultOf([&](const Session& s) { rank == 0 ? sum(s, 8, 4) : gather(s, 0); }),
              HasSubstr("runs ncclAllGather"));
  EXPECT_THAT(faultOf([&](const Session& s) { send(s, 4); }), HasSubstr("both send first"));
  const auto receiveMore = [&](const Session& s) {
    ncclGroupStart();
    send(s, 4);
    ncclRecv(s.at(8), 5, ncclFloat32, 1 - rank, s.comm, s.stream);
    ncclGroupEnd();
  };
  EXPECT_THAT(faultOf(receiveMore), HasSubstr("sends 16 bytes"));
}

/// Sums "a" into "b" over all ranks, and gathers "b" into "c" in groups of one.
Program twoGroups() {
  ToyBuilder b = builderForAllRanks(/*onGpu=*/true);
  for (const char* state : {"a", "b", "c"})
    b.state(state, format::Element::F32, {2}, format::Role::User, 3);
  b.program.predict = b.entry();
  exchange(b.command(), CollectiveKind::AllReduce, {1, b.program.ranks}, {{b["a"], b["b"]}});
  exchange(b.command(), CollectiveKind::AllGather, {1, 1}, {{b["b"], b["c"]}});
  return pack(b.program);
}

TEST(SimulatedRanks, EachTakesAGpuOfItsOwn) {
  if (ranOnRanks({3}))
    return;
  const Program program = twoGroups();
  {
    const Knob devices("INGOT_SIM_DEVICES", "2");
    EXPECT_REFUSED("ranks 0 and 2 have the same GPU", Trainer(program));
  }
  const Knob devices("INGOT_SIM_DEVICES", "4");
  Trainer trainer(program);
  trainer.predict({});
  EXPECT_EQ(trainer.get("c"), Values(2, 9));
  EXPECT_EQ(cuda::GpuInfo::find().device, thisRank());
}

TEST(SimulatedRanks, ABrokenNetworkIsAnErrorAndHangsNothing) {
  // On one rank both collectives have the same communicator, and each has a warm-up.
  const Knob failure("INGOT_SIM_NCCL_FAILURE", "5");
  Trainer trainer(twoGroups());
  trainer.predict({});
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_THAT(errorOf<Error>([&] { trainer.predict({}); }), HasSubstr("the network has failed"));
}

TEST(SimulatedRanks, ANetworkThatBreaksInTheWarmUpIsAnError) {
  const Knob failure("INGOT_SIM_NCCL_FAILURE", "2");
  EXPECT_THAT(errorOf<Error>([] { const Trainer trainer(twoGroups()); }),
              HasSubstr("the network has failed"));
}

TEST(SimulatedRanks, AnOldNcclIsRefused) {
  // A process loads NCCL once.
  if (ranOnRanks({2}))
    return;
  const Knob version("INGOT_SIM_NCCL_VERSION", "21701");
  EXPECT_REFUSED("is of release 2.17; install NCCL 2.18", Trainer(twoGroups()));
}

TEST(SimulatedRanks, AStalledGpuEndsTheJobAfterTheTimeout) {
  if (!isLaunched()) {
    const JobResult job = launchThisTest(2);
    EXPECT_NE(job.status, 0);
    EXPECT_THAT(job.out, HasSubstr("rank 0 has waited 2 s for its GPU"));
    return;
  }
  const Program program = twoGroups();
  together({});
  const std::string message = errorOf<Error>([&] {
    Trainer trainer(program, {.timeoutSeconds = 2});
    if (thisRank() == 0) {
      trainer.predict({});
      return;
    }
    // The host goes along until the GPU is to start.
    World::job().together([] {}, topicOf(Topic::entry, 0));
    pause();
  });
  std::puts(message.c_str());
}

} // namespace
} // namespace ingot::test
