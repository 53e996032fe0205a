#include "tests/simulated_gpu/nccl/communicator.h"

#include "tests/simulated_gpu/extensions.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace ingot::sim::nccl {

/// Only its rank writes it. It starts as zeros.
struct Communicator::Slot {
  std::atomic<uint64_t> joined;
  CUuuid gpu;
  /// The pieces that the rank has put here, and those of which it has read all ranks'.
  std::atomic<uint64_t> posted;
  std::atomic<uint64_t> read;
  Signature signature;
  std::array<std::byte, size_t{1} << 20U> piece;
};

Communicator::Communicator(std::string name, int ranks, int rank)
    : name_(std::move(name)), ranks_(ranks), rank_(rank) {
  require(rank >= 0 && rank < ranks, "the rank is not one of the communicator's");
  require(name_.starts_with('/'), "the id is not from ncclGetUniqueId");
  CUdevice device = 0;
  CUuuid gpu = {};
  require(cuCtxGetDevice(&device) == CUDA_SUCCESS && cuDeviceGetUuid(&gpu, device) == CUDA_SUCCESS,
          "no GPU has been selected", ncclUnhandledCudaError);

  const size_t bytes = sharedBytes();
  const int file = shm_open(name_.c_str(), O_RDWR | O_CREAT, S_IRUSR | S_IWUSR);
  void* memory = file < 0 || ftruncate(file, static_cast<off_t>(bytes)) != 0
                     ? MAP_FAILED
                     : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  require(memory != MAP_FAILED, "there is no shared memory", ncclSystemError);
  slots_ = static_cast<Slot*>(memory);
  slots_[rank].gpu = gpu;
  require(slots_[rank].joined++ == 0, "two processes have the same rank", ncclInvalidUsage);
  // The last to come leaves no file behind, however the job ends.
  if (allHaveReached(&Slot::joined, 1))
    shm_unlink(name_.c_str());
}

Communicator::~Communicator() {
  shm_unlink(name_.c_str());
  munmap(slots_, sharedBytes());
}

size_t Communicator::sharedBytes() const {
  return ranks_ * (sizeof(Slot) + (ranks_ * sizeof(Channel)));
}

bool Communicator::allHaveReached(std::atomic<uint64_t> Slot::* counter, uint64_t round) const {
  return std::all_of(slots_, slots_ + ranks_,
                     [&](const Slot& slot) { return slot.*counter >= round; });
}

bool Communicator::isComplete() const {
  if (!allHaveReached(&Slot::joined, 1))
    return false;
  for (int peer = 0; peer < ranks_; ++peer)
    require(peer == rank_ ||
                std::memcmp(&slots_[peer].gpu, &slots_[rank_].gpu, sizeof(CUuuid)) != 0,
            "two ranks share a GPU", ncclInvalidUsage);
  return true;
}

bool Communicator::advance(const Operation& operation) {
  const size_t bytes = operation.sendBytes();
  const auto* send = static_cast<const std::byte*>(ingotSimMemory(operation.send, bytes));
  require(send != nullptr, "the send buffer has been freed");
  sent_.resize(ranks_ * bytes);
  Slot& own = slots_[rank_];
  do {
    const size_t length = std::min(own.piece.size(), bytes - arrived_);
    if (own.posted == rounds_) {
      if (!allHaveReached(&Slot::read, rounds_))
        return false;
      own.signature = operation.signature;
      std::memcpy(own.piece.data(), send + arrived_, length);
      ++own.posted;
    }
    if (!allHaveReached(&Slot::posted, rounds_ + 1))
      return false;
    for (int peer = 0; peer < ranks_; ++peer) {
      if (slots_[peer].signature != operation.signature)
        throw Refusal{ncclInvalidUsage, fmt::format("rank {} runs {}, but rank {} runs {}", rank_,
                                                    operation.signature.describe(), peer,
                                                    slots_[peer].signature.describe())};
      std::copy_n(slots_[peer].piece.data(), length, sent_.data() + (peer * bytes) + arrived_);
    }
    own.read = ++rounds_;
    arrived_ += length;
  } while (arrived_ < bytes);
  arrived_ = 0;
  operation.finish(sent_);
  return true;
}

bool Communicator::advance(const std::vector<Message>& group) {
  if (!messages_)
    messages_.emplace(group, reinterpret_cast<Channel*>(slots_ + ranks_), ranks_, rank_);
  if (!messages_->advance())
    return false;
  messages_.reset();
  return true;
}

} // namespace ingot::sim::nccl
