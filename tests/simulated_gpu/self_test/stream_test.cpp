// The order of deferred work, and the rules of stream capture.

#include "tests/simulated_gpu/extensions.h"
#include "tests/simulated_gpu/self_test/gpu.h"

#include <gtest/gtest.h>

#include <set>
#include <thread>

namespace ingot::sim::test {
namespace {

class SimulatedStreams : public testing::Test {
protected:
  /// Enqueues work that appends a letter to `log`.
  CUresult note(CUstream stream, char letter) {
    using Work = std::function<void()>;
    return ingotSimEnqueue(
        stream, "note", [](void* work) { (*static_cast<Work*>(work))(); },
        [](void* work) { delete static_cast<Work*>(work); },
        new Work([=, this] { log += letter; }));
  }

  static void follow(CUstream waiter, CUstream awaited) {
    CUevent event = Gpu::newEvent();
    check(cuEventRecord(event, awaited));
    check(cuStreamWaitEvent(waiter, event, 0));
  }

  static void begin(CUstream stream) {
    check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  }

  CUgraphExec end() const {
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    check(cuStreamEndCapture(origin, &graph));
    check(cuGraphInstantiateWithFlags(&executable, graph, 0));
    check(cuGraphDestroy(graph));
    return executable;
  }

  CUresult endWithoutGraph() const {
    auto* graph = reinterpret_cast<CUgraph>(origin);
    const CUresult result = cuStreamEndCapture(origin, &graph);
    EXPECT_EQ(graph, nullptr);
    return result;
  }

  void replay(CUgraphExec executable) const {
    check(cuGraphLaunch(executable, origin));
    check(cuStreamSynchronize(origin));
  }

  Gpu gpu;
  CUstream origin = gpu.stream;
  CUstream side = Gpu::newStream();
  std::string log;
};

TEST_F(SimulatedStreams, NothingRunsUntilTheHostWaits) {
  int* host = Gpu::pin<int>(2);
  const CUdeviceptr device = Gpu::allocate(4);
  host[0] = 1;
  check(cuMemcpyHtoDAsync(device, host, 4, origin));
  check(cuMemcpyDtoHAsync(host + 1, device, 4, origin));
  host[0] = 2; // too soon
  EXPECT_EQ(host[1], -1);
  check(cuStreamSynchronize(origin));
  EXPECT_EQ(host[1], 2);
}

TEST_F(SimulatedStreams, OnlyAnEventOrdersTwoStreams) {
  for (const bool ordered : {false, true}) {
    log.clear();
    check(note(side, 'a'));
    check(note(side, 'b'));
    if (ordered)
      follow(origin, side);
    check(note(origin, 'c'));
    check(cuCtxSynchronize());
    EXPECT_EQ(log, ordered ? "abc" : "cab");
  }
}

TEST_F(SimulatedStreams, WorkThatNobodyWaitsForIsEarlyOrLate) {
  std::set<std::string> logs;
  for (int round = 0; round < 20; ++round) {
    log.clear();
    check(note(origin, 'a'));
    check(note(side, 'b'));
    check(cuStreamSynchronize(origin));
    logs.insert(log);
    check(cuCtxSynchronize());
  }
  EXPECT_EQ(logs, (std::set<std::string>{"a", "ba"}));
}

TEST_F(SimulatedStreams, PollingEndsAndOnlyFinishedEventsHaveATime) {
  CUevent start = Gpu::newEvent(CU_EVENT_DEFAULT);
  CUevent stop = Gpu::newEvent(CU_EVENT_DEFAULT);
  float milliseconds = -1;
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, start, stop), CUDA_ERROR_INVALID_HANDLE);
  check(cuEventRecord(start, origin));
  check(note(origin, 'a'));
  check(cuEventRecord(stop, origin));
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, start, stop), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(cuStreamQuery(origin), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(cuEventQuery(stop), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(cuEventQuery(stop), CUDA_SUCCESS);
  check(cuEventElapsedTime(&milliseconds, start, stop));
  EXPECT_GT(milliseconds, 0);
}

TEST_F(SimulatedStreams, ALibrarysFaultPoisonsTheContext) {
  check(ingotSimEnqueue(
      origin, "routine", [](void*) { ingotSimFault(CUDA_ERROR_ILLEGAL_ADDRESS, "planted"); },
      [](void*) {}, nullptr));
  const Outcome outcome = outcomeOf([&] { return cuStreamSynchronize(origin); });
  EXPECT_EQ(outcome.result, CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(outcome.message, "simulated GPU: cuStreamSynchronize: routine: planted\n");
  EXPECT_EQ(note(side, 'a'), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(SimulatedStreams, AGraphReplaysItsForksAndJoins) {
  begin(origin);
  check(note(origin, 'a'));
  follow(side, origin);
  check(note(side, 'b'));
  check(note(origin, 'c'));
  follow(origin, side);
  check(note(origin, 'd'));
  CUgraphExec executable = end();
  check(cuCtxSynchronize());
  EXPECT_EQ(log, "");
  replay(executable);
  replay(executable);
  EXPECT_EQ(log, "acbdacbd");
}

TEST_F(SimulatedStreams, AGraphFreezesArgumentsAndRereadsTheHost) {
  CUfunction kernel = Gpu::load(compileToPtx("PROBE(int* data, int scale) { *data *= scale; }"));
  int* host = Gpu::pin<int>();
  CUdeviceptr device = Gpu::allocate(4);
  int scale = 10;
  void* parameters[] = {&device, &scale};
  begin(origin);
  check(cuMemcpyHtoDAsync(device, host, 4, origin));
  check(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, origin, parameters, nullptr));
  CUgraphExec executable = end();
  scale = 0;
  *host = 7;
  replay(executable);
  EXPECT_EQ(gpu.download<int>(device, 1)[0], 70);

  check(cuMemFreeHost(host));
  check(cuGraphLaunch(executable, origin));
  EXPECT_EQ(cuStreamSynchronize(origin), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(SimulatedStreams, OnlyAnExternalEventCanTimeAGraph) {
  CUevent captured = Gpu::newEvent(CU_EVENT_DEFAULT);
  CUevent external = Gpu::newEvent(CU_EVENT_DEFAULT);
  begin(origin);
  check(note(origin, 'a'));
  check(cuEventRecord(captured, origin));
  check(cuEventRecordWithFlags(external, origin, CU_EVENT_RECORD_EXTERNAL));
  check(cuGraphLaunch(end(), origin));
  EXPECT_EQ(cuEventSynchronize(captured), CUDA_ERROR_CAPTURED_EVENT);
  check(cuEventSynchronize(external));
  EXPECT_EQ(log, "a");
}

TEST_F(SimulatedStreams, OneViolationInvalidatesACapture) {
  CUdeviceptr address = Gpu::allocate(4);
  CUevent outside = Gpu::newEvent();
  CUevent inside = Gpu::newEvent();
  check(cuEventRecord(outside, side));
  void* pointer = nullptr;
  CUmodule module = nullptr;
  CUgraph graph = nullptr;
  const auto expect = [&](CUresult error, const std::function<CUresult()>& violate) {
    begin(origin);
    check(cuEventRecord(inside, origin));
    EXPECT_EQ(violate(), error);
    EXPECT_EQ(note(origin, 'a'), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    EXPECT_EQ(endWithoutGraph(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  };
  constexpr CUresult kUnsupported = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  expect(kUnsupported, [&] { return cuStreamSynchronize(origin); });
  expect(kUnsupported, [&] { return cuStreamQuery(origin); });
  expect(kUnsupported, [&] { return cuCtxSynchronize(); });
  expect(kUnsupported, [&] { return cuMemAlloc(&address, 4); });
  expect(kUnsupported, [&] { return cuMemFree(address); });
  expect(kUnsupported, [&] { return cuMemHostAlloc(&pointer, 4, 0); });
  expect(kUnsupported, [&] { return cuModuleLoadData(&module, ""); });
  expect(CUDA_ERROR_CAPTURED_EVENT, [&] { return cuEventQuery(inside); });
  expect(CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
         [&] { return cuStreamWaitEvent(origin, outside, 0); });
  expect(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, [&] {
    follow(side, origin);
    return cuStreamEndCapture(side, &graph);
  });
  expect(CUDA_ERROR_STREAM_CAPTURE_MERGE, [&] {
    begin(side);
    check(cuEventRecord(inside, side));
    return cuStreamWaitEvent(origin, inside, 0);
  });
}

TEST_F(SimulatedStreams, AHostFunctionRunsAtEachReplayAndMayNotCallTheDriver) {
  std::vector<CUresult> results;
  const auto callDriver = [](void* list) {
    int devices = 0;
    static_cast<std::vector<CUresult>*>(list)->push_back(cuDeviceGetCount(&devices));
  };
  begin(origin);
  check(cuLaunchHostFunc(origin, callDriver, &results));
  CUgraphExec graph = end();
  EXPECT_TRUE(results.empty());
  replay(graph);
  replay(graph);
  EXPECT_EQ(results, std::vector(2, CUDA_ERROR_NOT_PERMITTED));
}

TEST_F(SimulatedStreams, EverySideStreamMustRejoin) {
  begin(origin);
  follow(side, origin);
  check(note(side, 'a'));
  EXPECT_EQ(endWithoutGraph(), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  EXPECT_EQ(cuStreamSynchronize(side), CUDA_SUCCESS);
}

TEST_F(SimulatedStreams, ACaptureNeedsANonBlockingStream) {
  CUstream blocking = nullptr;
  check(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
  EXPECT_EQ(cuStreamBeginCapture(blocking, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
            CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

TEST_F(SimulatedStreams, TheModeSaysWhatOtherThreadsMayDo) {
  const auto elsewhere = [&](const std::function<CUresult()>& call) {
    CUresult result = CUDA_SUCCESS;
    std::thread([&] {
      check(cuCtxSetCurrent(gpu.context));
      result = call();
    }).join();
    return result;
  };
  CUdeviceptr address = 0;
  const auto allocate = [&] { return cuMemAlloc(&address, 4); };

  begin(origin);
  EXPECT_EQ(elsewhere(allocate), CUDA_SUCCESS);
  EXPECT_EQ(elsewhere([&] { return endWithoutGraph(); }), CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  endWithoutGraph();
  check(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_EQ(elsewhere(allocate), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

} // namespace
} // namespace ingot::sim::test
