// All that the runtime needs of the hardware.
#pragma once

#include "runtime/format/format.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace ingot {

/// An entry point whose kernels and addresses are resolved. It must not outlive its device.
class PreparedEntry {
public:
  virtual ~PreparedEntry() = default;

  /// Runs the commands, after earlier uploads and before later downloads. Allocates nothing.
  virtual void run() = 0;
};

/// One program's kernels, and the arena of its memory space, which starts as zeros. A transfer
/// covers the first `bytes.size()` bytes of its buffer and allocates nothing.
class Device {
public:
  virtual ~Device() = default;

  /// What the arena took from the system.
  virtual uint64_t allocatedBytes() const = 0;

  virtual void upload(const format::Buffer& buffer, std::span<const std::byte> bytes) = 0;
  virtual void download(const format::Buffer& buffer, std::span<std::byte> bytes) const = 0;
  /// Repeats `element` over the buffer.
  virtual void fill(const format::Buffer& buffer, std::span<const std::byte> element) = 0;

  virtual std::unique_ptr<PreparedEntry> prepare(const format::Entry& entry) = 0;
};

} // namespace ingot
