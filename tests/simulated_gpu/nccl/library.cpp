// The part of NCCL that the runtime uses, for processes on one machine. It is as unkind as NCCL may
// be. A communicator does not block, so a call does nothing until the host has polled it to its
// end. Work is deferred like a kernel's, and holds up its stream for as long as a rank is missing.
// An abort ends that work, but waits for the graphs that hold it.
//
// What NCCL leaves undefined is a fault here: ranks that disagree on an operation, its count or its
// type, buffers that overlap, one communicator on two streams, and sends and receives that would
// deadlock. So is an operation whose first run is captured, since NCCL connects and allocates then.
//
// INGOT_SIM_NCCL_FAILURE=n breaks the network in a communicator's n-th operation, and
// INGOT_SIM_NCCL_VERSION is what ncclGetVersion gives.

#include "tests/simulated_gpu/extensions.h"
#include "tests/simulated_gpu/nccl/communicator.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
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
  /// The sends or the receives of an open group, by peer.
  struct Message {
    CUdeviceptr address;
    size_t count;
    ncclDataType_t type;
  };
  using Messages = std::map<int, std::vector<Message>>;
  Messages sends, receives;
  /// What has run outside a capture.
  std::vector<Signature> warm;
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

void add(ncclComm& comm, const Signature& signature, CUdeviceptr send, CUdeviceptr receive) {
  const Communicator& communicator = comm.shared->communicator;
  const Operation operation = {signature, send, receive, communicator.rank(), communicator.ranks()};
  operation.check();
  CUstreamCaptureStatus capture = {};
  require(cuStreamIsCapturing(comm.stream, &capture) == CUDA_SUCCESS, "the stream is unknown",
          ncclUnhandledCudaError);
  if (std::ranges::find(comm.warm, signature) == comm.warm.end()) {
    require(capture == CU_STREAM_CAPTURE_STATUS_NONE, "an operation's first run is in a capture",
            ncclInvalidUsage);
    comm.warm.push_back(signature);
  }
  comm.waiting.push_back(operation);
}

/// Makes an all-to-all of every peer's n-th send and n-th receive.
void pairMessages(ncclComm& comm) {
  ncclComm::Messages sends = std::exchange(comm.sends, {});
  ncclComm::Messages receives = std::exchange(comm.receives, {});
  const int ranks = comm.shared->communicator.ranks();
  const size_t rounds = sends[0].size();
  for (int peer = 0; peer < ranks; ++peer)
    require(sends[peer].size() == rounds && receives[peer].size() == rounds,
            "the group lacks a send or a receive for some peer, and could deadlock",
            ncclInvalidUsage);
  for (size_t round = 0; round < rounds; ++round) {
    const auto [from, count, type] = sends[0][round];
    const Signature signature = {Kind::allToAll, count, type};
    for (ncclComm::Messages* messages : {&sends, &receives}) {
      for (int peer = 0; peer < ranks; ++peer) {
        const ncclComm::Message& message = (*messages)[peer][round];
        require(message.count == count && message.type == type &&
                    message.address ==
                        (*messages)[0][round].address + (peer * signature.partBytes()),
                "sends and receives that make no all-to-all are not simulated", ncclInternalError);
      }
    }
    add(comm, signature, from, receives[0][round].address);
  }
}

/// Does `body` in the thread's group, or in one of its own.
template <class Body> ncclResult_t inGroup(ncclComm_t comm, CUstream stream, const Body& body) {
  return answer([&] {
    require(comm && !comm->isInProgress, "the communicator has not finished its last call");
    require(!groupCommunicator || groupCommunicator == comm,
            "a group of several communicators is not simulated", ncclInternalError);
    require(!comm->stream || comm->stream == stream, "the communicator is in use on another stream",
            ncclInvalidUsage);
    comm->stream = stream;
    body();
    ncclGroupStart();
    groupCommunicator = comm;
    return ncclGroupEnd();
  });
}

ncclResult_t call(const Signature& signature, const void* send, void* receive, ncclComm_t comm,
                  CUstream stream) {
  return inGroup(comm, stream, [&] {
    add(*comm, signature, std::bit_cast<CUdeviceptr>(send), std::bit_cast<CUdeviceptr>(receive));
  });
}

ncclResult_t post(ncclComm::Messages ncclComm::* messages, const ncclComm::Message& message,
                  int peer, ncclComm_t comm, CUstream stream) {
  return inGroup(comm, stream, [&] {
    require(peer >= 0 && peer < comm->shared->communicator.ranks(), "there is no such peer");
    (comm->*messages)[peer].push_back(message);
  });
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming): the parameters are named as in nccl.h.
ncclResult_t ncclGetVersion(int* version) {
  const char* knob = std::getenv("INGOT_SIM_NCCL_VERSION");
  *version = knob ? static_cast<int>(std::strtol(knob, nullptr, 10)) : NCCL_VERSION_CODE;
  return ncclSuccess;
}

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
    ncclComm& comm = *std::exchange(groupCommunicator, nullptr);
    pairMessages(comm);
    comm.isInProgress = true;
    return ncclInProgress;
  });
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
  return call({Kind::allGather, sendcount, datatype}, sendbuff, recvbuff, comm, stream);
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return post(&ncclComm::sends, {std::bit_cast<CUdeviceptr>(sendbuff), count, datatype}, peer, comm,
              stream);
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return post(&ncclComm::receives, {std::bit_cast<CUdeviceptr>(recvbuff), count, datatype}, peer,
              comm, stream);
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
