// The part of NCCL that the runtime uses, for processes on one machine. It is as unkind as NCCL may
// be. A communicator does not block, so a call does nothing until the host has polled it to its
// end. Work is deferred like a kernel's, and holds up its stream for as long as a rank is missing.
// An abort ends that work, but waits for the graphs that hold it.
//
// What NCCL leaves undefined is a fault here: ranks that disagree on an operation, its count or its
// type, buffers that overlap, one communicator on two streams, and two ranks that both send
// first; a longer deadlock hangs. So is an operation, or a message to or from a peer, whose first
// run is captured, since NCCL connects and allocates then.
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
#include <memory>
#include <set>
#include <thread>
#include <variant>

using namespace ingot::sim::nccl;

/// A collective, or all sends and receives of a group.
using Task = std::variant<Operation, std::vector<Message>>;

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
  std::vector<Task> waiting;
  /// Of an open group.
  std::vector<Message> messages;
  /// What has run outside a capture: operations, and peers with whether they were sent to.
  std::vector<Signature> warm;
  std::set<std::pair<int, bool>> connected;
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
    const auto advance = [&](const auto& own) { return shared->communicator.advance(own); };
    try {
      if (!shared->isBroken && std::visit(advance, task))
        ++shared->operationsRun;
      else
        ingotSimRetry();
    } catch (const Refusal& refusal) {
      ingotSimFault(CUDA_ERROR_LAUNCH_FAILED, refusal.reason.c_str());
    }
  }

  std::shared_ptr<ncclComm::Shared> shared;
  Task task;
};

void launch(ncclComm& comm) {
  for (const Task& task : std::exchange(comm.waiting, {})) {
    const auto* operation = std::get_if<Operation>(&task);
    const CUresult result = ingotSimEnqueue(
        comm.stream, operation ? operation->signature.name() : "ncclSend+ncclRecv",
        [](void* work) { static_cast<Work*>(work)->run(); },
        [](void* work) { delete static_cast<Work*>(work); }, new Work{comm.shared, task});
    require(result == CUDA_SUCCESS, "the stream takes no work", ncclUnhandledCudaError);
  }
}

void requireNoCapture(const ncclComm& comm) {
  CUstreamCaptureStatus capture = {};
  require(cuStreamIsCapturing(comm.stream, &capture) == CUDA_SUCCESS, "the stream is unknown",
          ncclUnhandledCudaError);
  require(capture == CU_STREAM_CAPTURE_STATUS_NONE, "an operation's first run is in a capture",
          ncclInvalidUsage);
}

void add(ncclComm& comm, const Signature& signature, CUdeviceptr send, CUdeviceptr receive) {
  const Communicator& communicator = comm.shared->communicator;
  const Operation operation = {signature, send, receive, communicator.rank(), communicator.ranks()};
  operation.check();
  if (std::ranges::find(comm.warm, signature) == comm.warm.end()) {
    requireNoCapture(comm);
    comm.warm.push_back(signature);
  }
  comm.waiting.emplace_back(operation);
}

void addMessages(ncclComm& comm) {
  std::vector<Message> messages = std::exchange(comm.messages, {});
  check(messages);
  for (const Message& message : messages) {
    if (!comm.connected.contains({message.peer, message.isSend}))
      requireNoCapture(comm);
    comm.connected.emplace(message.peer, message.isSend);
  }
  if (!messages.empty())
    comm.waiting.emplace_back(std::move(messages));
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

ncclResult_t post(bool isSend, const void* buffer, size_t count, ncclDataType_t type, int peer,
                  ncclComm_t comm, CUstream stream) {
  return inGroup(comm, stream, [&] {
    require(peer >= 0 && peer < comm->shared->communicator.ranks(), "there is no such peer");
    comm->messages.push_back(
        {std::bit_cast<CUdeviceptr>(buffer), count * sizeOf(type), peer, isSend});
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
    addMessages(comm);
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
  return post(/*isSend=*/true, sendbuff, count, datatype, peer, comm, stream);
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return post(/*isSend=*/false, recvbuff, count, datatype, peer, comm, stream);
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
