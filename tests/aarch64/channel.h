// What a test on x86-64 and the runner on AArch64 say to each other. Both lay out a struct alike.
#pragma once

#include "runtime/device/device.h"
#include "runtime/program/reader.h"

#include <ingot/error.h>
#include <sys/socket.h>

#include <type_traits>
#include <vector>

namespace ingot::test {

/// After the program and its number of threads come any number of these, each with the arguments of
/// the method that it stands for. `run` is all of `stage`, `start` and `finish`.
enum class Request : uint8_t { allocatedBytes, upload, download, fill, prepare, run };

/// `BadIndex::check` is sent as a position in this list.
inline std::vector<const format::IndexCheck*> checksOf(const format::Program& program) {
  std::vector<const format::IndexCheck*> checks;
  for (const format::Entry* entry : items(program.entries()))
    checks.insert(checks.end(), items(entry->checks()).begin(), items(entry->checks()).end());
  return checks;
}

/// One end of a socket pair, which it does not own. Throws an Error if the other end has gone.
class Channel {
public:
  explicit Channel(int socket) : socket_(socket) {}

  template <class Value> void send(const Value& value) const { sendItems(&value, 1); }
  template <class List> void sendList(const List& list) const {
    send<uint64_t>(list.size());
    sendItems(list.data(), list.size());
  }

  /// Waits for the next byte. False if the other end has closed instead.
  bool hasMore() const {
    char next = 0;
    return recv(socket_, &next, 1, MSG_PEEK) > 0;
  }
  template <class Value> Value receive() const {
    Value value = {};
    receiveItems(&value, 1);
    return value;
  }
  template <class Item = std::byte> std::vector<Item> receiveList() const {
    std::vector<Item> list(receive<uint64_t>());
    receiveItems(list.data(), list.size());
    return list;
  }

private:
  template <class Item> void sendItems(const Item* first, size_t count) const {
    static_assert(std::is_trivially_copyable_v<Item>);
    for (auto rest = std::as_bytes(std::span(first, count)); !rest.empty();)
      rest = rest.subspan(moved(::send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL)));
  }

  template <class Item> void receiveItems(Item* first, size_t count) const {
    for (auto rest = std::as_writable_bytes(std::span(first, count)); !rest.empty();)
      rest = rest.subspan(moved(recv(socket_, rest.data(), rest.size(), 0)));
  }

  static size_t moved(ssize_t bytes) {
    if (bytes <= 0)
      throw Error("the connection between the test and the AArch64 runner has ended");
    return bytes;
  }

  int socket_;
};

} // namespace ingot::test
