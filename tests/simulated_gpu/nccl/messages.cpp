#include "tests/simulated_gpu/nccl/messages.h"

#include "tests/simulated_gpu/extensions.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace ingot::sim::nccl {

void check(std::vector<Message> group) {
  std::erase_if(group, [](const Message& message) { return message.bytes == 0; });
  std::ranges::sort(group, {}, &Message::address);
  CUdeviceptr touched = 0;
  CUdeviceptr written = 0;
  for (const auto& [address, bytes, peer, isSend] : group) {
    require(ingotSimMemory(address, bytes) != nullptr,
            "a buffer is not inside one allocation of device memory");
    require(address >= (isSend ? written : touched), "the buffers of a group's messages overlap");
    touched = std::max<CUdeviceptr>(touched, address + bytes);
    written = isSend ? written : touched;
  }
}

std::span<std::byte> Messages::Queue::piece() const {
  const Message& message = messages[next];
  const size_t bytes = std::min(message.bytes - offset, channel->piece.size());
  auto* start = static_cast<std::byte*>(ingotSimMemory(message.address + offset, bytes));
  require(start != nullptr || bytes == 0, "a message's buffer has been freed");
  return {start, bytes};
}

void Messages::Queue::skipPiece() {
  offset += channel->piece.size();
  if (offset >= messages[next].bytes) {
    offset = 0;
    ++next;
  }
}

Messages::Messages(const std::vector<Message>& group, Channel* channels, int ranks, int rank)
    : rank_(rank), sends_(ranks), receives_(ranks) {
  for (int peer = 0; peer < ranks; ++peer) {
    sends_[peer].channel = &channels[(rank * ranks) + peer];
    receives_[peer].channel = &channels[(peer * ranks) + rank];
  }
  for (const Message& message : group)
    (message.isSend ? sends_ : receives_)[message.peer].messages.push_back(message);
}

bool Messages::send(int peer) {
  Queue& queue = sends_[peer];
  Channel& channel = *queue.channel;
  if (queue.isDone())
    return false;
  if (!queue.isPosted) {
    std::ranges::copy(queue.piece(), channel.piece.begin());
    channel.bytes = queue.messages[queue.next].bytes;
    channel.alsoReceives = !receives_[peer].isDone();
    ++channel.posted;
    return queue.isPosted = true;
  }
  // The peer's piece is looked at first: while that waits here, the peer stays in its group.
  const Channel& back = *receives_[peer].channel;
  const bool isStuck = receives_[peer].isDone() && back.posted > back.taken && !back.alsoReceives;
  if (channel.posted > channel.taken) {
    if (isStuck)
      throw Refusal{ncclInvalidUsage,
                    fmt::format("ranks {} and {} deadlock: both send first", rank_, peer)};
    return false;
  }
  queue.isPosted = false;
  queue.skipPiece();
  return true;
}

bool Messages::receive(int peer) {
  Queue& queue = receives_[peer];
  Channel& channel = *queue.channel;
  if (queue.isDone() || channel.posted == channel.taken)
    return false;
  if (const size_t bytes = queue.messages[queue.next].bytes; bytes != channel.bytes)
    throw Refusal{ncclInvalidUsage, fmt::format("rank {} sends {} bytes, but rank {} receives {}",
                                                peer, channel.bytes, rank_, bytes)};
  const std::span<std::byte> piece = queue.piece();
  std::copy_n(channel.piece.begin(), piece.size(), piece.begin());
  ++channel.taken;
  queue.skipPiece();
  return true;
}

bool Messages::advance() {
  for (bool moved = true; std::exchange(moved, false);) {
    for (int peer = 0; peer < std::ssize(sends_); ++peer) {
      moved |= send(peer);
      moved |= receive(peer);
    }
  }
  return std::ranges::all_of(sends_, &Queue::isDone) &&
         std::ranges::all_of(receives_, &Queue::isDone);
}

} // namespace ingot::sim::nccl
