#include "runtime/cuda/collectives.h"

#include "runtime/base/elements.h"
#include "runtime/base/refuse.h"
#include "runtime/cuda/nccl.h"
#include "runtime/program/reader.h"

#include <algorithm>
#include <bit>
#include <map>
#include <thread>

namespace ingot::cuda {

namespace {

using format::CollectiveKind;

/// A group's stride and size.
using GroupKey = std::pair<uint32_t, uint32_t>;

GroupKey keyOf(const format::Collective& collective) {
  return {collective.group()->stride(), collective.group()->size()};
}

void checkGpusDiffer(const World& world, const GpuInfo& gpu) {
  CUuuid own = {};
  driver().deviceGetUuid(&own, gpu.device);
  std::map<std::string_view, int> owners;
  const std::vector<CUuuid> all = world.allGather(own);
  for (int rank = 0; rank < world.size(); ++rank) {
    const auto [owner, isNew] = owners.try_emplace({all[rank].bytes, sizeof own.bytes}, rank);
    if (!isNew)
      refuse("ranks {} and {} have the same GPU, which NCCL does not allow; start at most one rank "
             "for each GPU of a machine",
             owner->second, rank);
  }
}

/// The communicators do not block, or a call that waits for a dead rank could not be given up.
class Communicators final : public Collectives {
public:
  Communicators(const World& world, const Arena& arena) : world_(world), arena_(arena) {}
  // ncclCommDestroy would wait for the other ranks. All ranks agree on the end of every run, so an
  // abort cuts nothing short.
  ~Communicators() override { abort(); }

  /// Adds the communicators of all groups with this stride and size.
  void add(const format::RankGroup& group) {
    const int position = positionIn(group, world_.rank());
    ncclUniqueId id = {};
    world_.together([&] {
      const Nccl& library = nccl();
      if (position == 0)
        library.getUniqueId(&id);
    });
    id = world_.allGather(id)[memberOf(group, world_.rank(), 0)];
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t& communicator = communicators_[{group.stride(), group.size()}];
    guarded([&] {
      settle(nccl().commInit, nccl().commInit.attempt(&communicator, static_cast<int>(group.size()),
                                                      id, position, &config));
    });
  }

  bool has(const format::Collective& collective) const {
    return communicators_.contains(keyOf(collective));
  }

  void enqueue(const format::Collective& collective, CUstream stream) override {
    guarded([&] {
      nccl().groupStart();
      try {
        for (const format::Transfer* transfer : items(collective.transfers())) {
          if (transfer->from().size() > 0)
            enqueue(collective, *transfer, stream);
        }
      } catch (const Error&) {
        // The group belongs to the thread, and would swallow its later calls.
        nccl().groupEnd.cleanUp();
        throw;
      }
      // Until it has settled, NCCL's own thread may still be putting work on the stream.
      settle(nccl().groupEnd, nccl().groupEnd.attempt());
    });
  }

  void wait(CUstream stream) override {
    guarded([&] {
      world_.await("its GPU", [this, stream] {
        const CUresult status = driver().streamQuery.attempt(stream);
        if (status != CUDA_ERROR_NOT_READY)
          driver().streamQuery.check(status);
        return isSettled() && status == CUDA_SUCCESS;
      });
    });
  }

  void checkHealth() const override {
    if (!failure_.empty())
      throw Error(failure_);
  }

private:
  void enqueue(const format::Collective& collective, const format::Transfer& transfer,
               CUstream stream) const {
    constexpr std::array kOperations = {ncclSum, ncclMax, ncclMin};
    const ncclRedOp_t operation = kOperations.at(static_cast<size_t>(collective.reducer()));
    const ncclDataType_t type =
        collective.element() == format::Element::F32 ? ncclFloat32 : ncclInt32;
    ncclComm_t communicator = communicators_.at(keyOf(collective));
    const auto* from = std::bit_cast<const void*>(arena_.address(transfer.from()));
    auto* to = std::bit_cast<void*>(arena_.address(transfer.to()));
    const uint64_t bytes = transfer.from().size();
    const uint64_t count = transfer.to().size() / elementSize(dtypeOf(collective.element()));

    // NCCL has no booleans, so what is only moved goes as bytes.
    switch (collective.kind()) {
    case CollectiveKind::AllGather:
      return nccl().allGather(from, to, bytes, ncclUint8, communicator, stream);
    case CollectiveKind::AllToAll:
      return nccl().allToAll(from, to, bytes / collective.group()->size(), ncclUint8, communicator,
                             stream);
    case CollectiveKind::ReduceScatter:
      return nccl().reduceScatter(from, to, count, type, operation, communicator, stream);
    case CollectiveKind::AllReduce:
      return nccl().allReduce(from, to, count, type, operation, communicator, stream);
    }
  }

  /// Whether no call is still at work. Throws if a communicator has failed.
  bool isSettled() const {
    return std::ranges::all_of(communicators_, [](const auto& entry) {
      ncclResult_t state = ncclSuccess;
      nccl().commGetAsyncError(entry.second, &state);
      if (state != ncclInProgress)
        nccl().commGetAsyncError.check(state);
      return state == ncclSuccess;
    });
  }

  template <class Pointer>
  void settle(const Function<Pointer>& function, ncclResult_t status) const {
    if (status != ncclInProgress)
      function.check(status);
    world_.await("NCCL", [this] { return isSettled(); });
  }

  template <class Work> void guarded(const Work& work) {
    checkHealth();
    try {
      work();
    } catch (const Error& error) {
      failure_ = error.what();
      abort();
      world_.fail(failure_);
    }
  }

  /// An abort stops the kernels at once, but returns only when the graphs that hold them are gone,
  /// and those go only when the stream has drained.
  void abort() {
    for (const auto& [key, communicator] : std::exchange(communicators_, {})) {
      if (communicator)
        aborts_.emplace_back([doomed = communicator] { nccl().commAbort.cleanUp(doomed); });
    }
  }

  const World& world_;
  const Arena& arena_;
  std::map<GroupKey, ncclComm_t> communicators_;
  std::string failure_;
  std::vector<std::jthread> aborts_;
};

} // namespace

std::unique_ptr<Collectives> connect(const format::Program& program, const World& world,
                                     const Context& context, const Arena& arena) {
  checkGpusDiffer(world, context.gpu());
  // NCCL takes the GPU whose context is current.
  context.makeCurrent();
  auto communicators = std::make_unique<Communicators>(world, arena);
  for (const format::Entry* entry : items(program.entries())) {
    for (const format::Command* command : items(entry->commands())) {
      const format::Collective* collective = command->action_as_Collective();
      if (collective && !communicators->has(*collective))
        communicators->add(*collective->group());
    }
  }
  return communicators;
}

} // namespace ingot::cuda
