// The part of NCCL that the runtime uses, for processes on one machine. It is as unkind as NCCL may
// be. A communicator does not block, so a call does nothing until the host has polled it to its
// end. Work is deferred like a kernel's, and holds up its stream for as long as a rank is missing.
// An abort ends that work, but waits for the graphs that hold it.
//
// What NCCL leaves undefined is a fault here: ranks that disagree on an operation, its count or its
// type, buffers that overlap, and one communicator on two streams.
//
// INGOT_SIM_NCCL_FAILURE=n breaks the network in a communicator's n-th operation.

#include "tests/simulated_gpu/extensions.h"
#include "tests/simulated_gpu/nccl/communicator.h"

#include <fmt/core.h>
#include <unistd.h>

#include <bit>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <thread>

using namespace ingot::sim::nccl;

/// What `ncclComm_t` points to.
// NOLINTNEXTLINE(readability-identifier-naming)
struct ncclComm {
  struct Shared {
    Shared(const char* name, int ranks, int rank) : communicator(name, ranks, rank) {}

    Communicator communicator;
    std::atomic<bool> isAborted = false;
    std::atomic<bool> isBroken = false;
    int operationsRun = 0;
  };

  /// Work on a stream or in a graph has a share too.
  std::shared_ptr<Shared> shared;
  CUstream stream = nullptr;
  bool isInProgress = true;
  /// Of a group that has ended, until it is polled.
  std::vector<Operation> waiting;
};

namespace {

thread_local int groupDepth = 0;
thread_local ncclComm_t groupCommunicator = nullptr;
thread_local std::string lastError;

template <class Body> ncclResult_t answer(const Body& body) {
  try {
    return body();
  } catch (const Refusal& refusal) {
    fmt::print(stderr, "simulated NCCL: {}\n", refusal.reason);
    lastError = refusal.reason;
    return refusal.status;
  }
}

struct Work {
  void run() const {
    if (shared->isAborted)
      return;
    const char* failure = std::getenv("INGOT_SIM_NCCL_FAILURE");
    if (failure && std::strtol(failure, nullptr, 10) == shared->operationsRun + 1)
      shared->isBroken = true;
    try {
      if (!shared->isBroken && shared->communicator.advance(operation))
        ++shared->operationsRun;
      else
        ingotSimRetry();
    } catch (const Refusal& refusal) {
      ingotSimFault(CUDA_ERROR_LAUNCH_FAILED, refusal.reason.c_str());
    }
  }

  std::shared_ptr<ncclComm::Shared> shared;
  Operation operation;
};

void launch(ncclComm& comm) {
  for (const Operation& operation : std::exchange(comm.waiting, {})) {
    const CUresult result = ingotSimEnqueue(
        comm.stream, operation.signature.name(),
        [](void* work) { static_cast<Work*>(work)->run(); },
        [](void* work) { delete static_cast<Work*>(work); }, new Work{comm.shared, operation});
    require(result == CUDA_SUCCESS, "the stream takes no work", ncclUnhandledCudaError);
  }
}

ncclResult_t call(const Signature& signature, const void* send, void* receive, ncclComm_t comm,
                  CUstream stream) {
  return answer([&] {
    require(comm && !comm->isInProgress, "the communicator has not finished its last call");
    require(!groupCommunicator || groupCommunicator == comm,
            "a group of several communicators is not simulated", ncclInternalError);
    require(!comm->stream || comm->stream == stream, "the communicator is in use on another stream",
            ncclInvalidUsage);
    const Communicator& communicator = comm->shared->communicator;
    const Operation operation = {signature, std::bit_cast<CUdeviceptr>(send),
                                 std::bit_cast<CUdeviceptr>(receive), communicator.rank(),
                                 communicator.ranks()};
    operation.check();
    comm->stream = stream;
    comm->waiting.push_back(operation);
    ncclGroupStart();
    groupCommunicator = comm;
    return ncclGroupEnd();
  });
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming): the parameters are named as in nccl.h.
ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  *uniqueId = {};
  fmt::format("/ingot-simulated-nccl-{}-{}", getpid(),
              std::chrono::steady_clock::now().time_since_epoch().count())
      .copy(uniqueId->internal, sizeof uniqueId->internal - 1);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* config) {
  return answer([&] {
    const ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
    require(config && config->magic == initial.magic && config->size == initial.size,
            "the configuration is not from NCCL_CONFIG_INITIALIZER");
    require(config->blocking == 0, "blocking communicators are not simulated", ncclInternalError);
    *comm = new ncclComm{std::make_shared<ncclComm::Shared>(commId.internal, nranks, rank)};
    return ncclInProgress;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  *asyncError = answer([&] {
    require(!comm->shared->isBroken, "the network has failed", ncclRemoteError);
    if (comm->isInProgress) {
      if (!comm->shared->communicator.isComplete())
        return ncclInProgress;
      launch(*comm);
      comm->isInProgress = false;
    }
    return ncclSuccess;
  });
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  using namespace std::chrono_literals;
  const std::unique_ptr<ncclComm> owned(comm);
  comm->shared->isAborted = true;
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (comm->shared.use_count() > 1) {
    if (std::chrono::steady_clock::now() > deadline) {
      std::fputs("simulated NCCL: ncclCommAbort hangs, since a graph holds its work\n", stderr);
      std::abort();
    }
    std::this_thread::sleep_for(1ms);
  }
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "a remote error" : "a simulated error";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return lastError.c_str(); }

ncclResult_t ncclGroupStart() {
  ++groupDepth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return answer([&] {
    require(groupDepth > 0, "no group has been started", ncclInvalidUsage);
    if (--groupDepth > 0 || !groupCommunicator)
      return ncclSuccess;
    std::exchange(groupCommunicator, nullptr)->isInProgress = true;
    return ncclInProgress;
  });
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
  return call({Kind::allGather, sendcount, datatype}, sendbuff, recvbuff, comm, stream);
}

ncclResult_t ncclAlltoAll(const void* sendbuff, void* recvbuff, size_t count,
                          ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
  return call({Kind::allToAll, count, datatype}, sendbuff, recvbuff, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  return call({Kind::reduceScatter, recvcount, datatype, op}, sendbuff, recvbuff, comm, stream);
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
  return call({Kind::allReduce, count, datatype, op}, sendbuff, recvbuff, comm, stream);
}
// NOLINTEND(readability-identifier-naming)
