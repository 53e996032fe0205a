#include "runtime/cuda/collectives.h"

#include "runtime/base/elements.h"
#include "runtime/base/lanes.h"
#include "runtime/base/refuse.h"
#include "runtime/cuda/nccl.h"
#include "runtime/cuda/row_sum.h"
#include "runtime/program/reader.h"
#include "runtime/ranks/ordered_sum.h"

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <set>
#include <thread>

namespace ingot::cuda {

namespace {

using format::CollectiveKind;

/// A group's stride and size, or else 0 and a pipeline's lane.
using GroupKey = std::pair<uint32_t, uint32_t>;

GroupKey keyOfLane(int lane) { return {0, lane}; }

GroupKey keyOf(const format::Collective& collective) {
  return {collective.group()->stride(), collective.group()->size()};
}

/// All that NCCL's choice of an algorithm, and so of connections, depends on.
std::vector<uint64_t> signatureOf(const format::Collective& collective) {
  std::vector<uint64_t> signature = {collective.group()->stride(), collective.group()->size(),
                                     static_cast<uint64_t>(collective.kind()),
                                     static_cast<uint64_t>(collective.element()),
                                     static_cast<uint64_t>(collective.reducer())};
  const format::Order* order = collective.order();
  signature.insert(signature.end(),
                   {order ? order->node_size() : 0, order ? order->piece_bytes() : 0});
  for (const format::Transfer* transfer : items(collective.transfers()))
    signature.push_back(transfer->from().size());
  return signature;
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
  void add(const GroupKey& key, const format::RankGroup& group) {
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
    ncclComm_t& communicator = communicators_[key];
    guarded([&] {
      settle(nccl().commInit, nccl().commInit.attempt(&communicator, static_cast<int>(group.size()),
                                                      id, position, &config));
    });
  }

  bool has(const GroupKey& key) const { return communicators_.contains(key); }

  void enqueue(const format::Collective& collective, CUstream stream) override {
    if (collective.order()) {
      enqueueOrderedSum(collective, stream);
      return;
    }
    together([&] {
      for (const format::Transfer* transfer : items(collective.transfers())) {
        if (transfer->from().size() > 0)
          enqueue(collective, *transfer, stream);
      }
    });
  }

  void enqueue(const Posting& posting, int lane, CUstream stream) override {
    together([&] {
      ncclComm_t communicator = communicators_.at(keyOfLane(lane));
      auto* bytes = std::bit_cast<std::byte*>(arena_.address(posting.box));
      if (posting.isSend)
        nccl().send(bytes, posting.box.size(), ncclUint8, posting.stage, communicator, stream);
      else
        nccl().receive(bytes, posting.box.size(), ncclUint8, posting.stage, communicator, stream);
    });
  }

  /// Makes NCCL's calls one group.
  void together(const auto& calls) {
    guarded([&] {
      nccl().groupStart();
      try {
        calls();
      } catch (const Error&) {
        // The group belongs to the thread, and would swallow its later calls.
        nccl().groupEnd.cleanUp();
        throw;
      }
      // Until it has settled, NCCL's own thread may still be putting work on the stream.
      settle(nccl().groupEnd, nccl().groupEnd.attempt());
    });
  }

  void wait(CUstream stream) override { poll(driver().streamQuery, stream); }
  void wait(CUevent event) override { poll(driver().eventQuery, event); }

  void checkHealth() const override {
    if (!failure_.empty())
      throw Error(failure_);
  }

private:
  template <class Query, class Handle> void poll(const Query& query, Handle handle) {
    const auto isDone = [&] {
      const CUresult status = query.attempt(handle);
      if (status != CUDA_ERROR_NOT_READY)
        query.check(status);
      return isSettled() && status == CUDA_SUCCESS;
    };
    guarded([&] { world_.await("its GPU", std::cref(isDone)); });
  }

  void enqueue(const format::Collective& collective, const format::Transfer& transfer,
               CUstream stream) const {
    constexpr std::array kOperations = {ncclSum, ncclMax, ncclMin};
    const ncclRedOp_t operation = kOperations.at(static_cast<size_t>(collective.reducer()));
    const ncclDataType_t type =
        collective.element() == format::Element::F32 ? ncclFloat32 : ncclInt32;
    ncclComm_t communicator = communicators_.at(keyOf(collective));
    const auto* from = std::bit_cast<const std::byte*>(arena_.address(transfer.from()));
    auto* to = std::bit_cast<std::byte*>(arena_.address(transfer.to()));
    const uint64_t bytes = transfer.from().size();
    const uint64_t count = transfer.to().size() / elementSize(dtypeOf(collective.element()));

    // NCCL has no booleans, so what is only moved goes as bytes.
    switch (collective.kind()) {
    case CollectiveKind::AllGather:
      return nccl().allGather(from, to, bytes, ncclUint8, communicator, stream);
    case CollectiveKind::AllToAll:
      // The calls are in a group, so none waits for its peer.
      for (uint32_t peer = 0; peer < collective.group()->size(); ++peer) {
        const uint64_t part = bytes / collective.group()->size();
        nccl().send(from + (peer * part), part, ncclUint8, static_cast<int>(peer), communicator,
                    stream);
        nccl().receive(to + (peer * part), part, ncclUint8, static_cast<int>(peer), communicator,
                       stream);
      }
      return;
    case CollectiveKind::ReduceScatter:
      return nccl().reduceScatter(from, to, count, type, operation, communicator, stream);
    case CollectiveKind::AllReduce:
      return nccl().allReduce(from, to, count, type, operation, communicator, stream);
    }
  }

  void enqueueOrderedSum(const format::Collective& collective, CUstream stream) {
    const auto addressOf = [&](const format::Buffer& buffer) {
      return buffer.space() == kStagingSpace ? arena_.staging() + buffer.offset()
                                             : arena_.address(buffer);
    };
    const auto post = [&](const auto& function, std::span<const OrderedRound::Message> messages) {
      for (const auto& [bytes, peer] : messages)
        function(std::bit_cast<void*>(addressOf(bytes)), bytes.size(), ncclUint8, peer,
                 communicators_.at(keyOf(collective)), stream);
    };
    const auto add = [&](const OrderedRound& round) {
      together([&] {
        post(nccl().send, round.sends);
        post(nccl().receive, round.receives);
      });
      guarded([&] {
        if (!rowSum_)
          rowSum_.emplace();
        for (const auto& [to, rows] : round.sums)
          rowSum_->launch(collective.element(), addressOf(rows.front()),
                          collective.order()->piece_bytes(), rows.size(), to.size(), stream);
      });
    };
    forEachRound(collective, positionIn(*collective.group(), world_.rank()), OwnTerms::staged, add);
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
  std::optional<RowSum> rowSum_;
  std::string failure_;
  std::vector<std::jthread> aborts_;
};

/// Those that any stage uses.
std::set<int> lanesOf(const format::Program& program) {
  std::set<int> lanes;
  for (const format::Entry* entry : items(program.entries())) {
    if (!entry->schedule())
      continue;
    const Timetable table = timetableOf(program, *entry->schedule());
    for (const auto [from, to] : table.messages) {
      if (table.tasks[from].stage != table.tasks[to].stage)
        lanes.insert(laneOf(table.tasks[from].stage, table.tasks[to].stage, table.stages));
    }
  }
  return lanes;
}

} // namespace

std::unique_ptr<Collectives> connect(const format::Program& program, const World& world,
                                     const Context& context, const Arena& arena,
                                     const Streams& streams) {
  checkGpusDiffer(world, context.gpu());
  // NCCL takes the GPU whose context is current.
  context.makeCurrent();
  auto communicators = std::make_unique<Communicators>(world, arena);
  for (const int lane : lanesOf(program))
    communicators->add(keyOfLane(lane), pipelineOf(program));
  std::set<std::vector<uint64_t>> warm;
  for (const format::Entry* entry : items(program.entries())) {
    for (const format::Command* command : items(entry->commands())) {
      const format::Collective* collective = command->action_as_Collective();
      if (!collective || !warm.insert(signatureOf(*collective)).second)
        continue;
      if (!communicators->has(keyOf(*collective)))
        communicators->add(keyOf(*collective), *collective->group());
      communicators->enqueue(*collective, streams.streamOf(*command));
      streams.rejoin(streams.streamOf(*command));
    }
  }
  return communicators;
}

} // namespace ingot::cuda
