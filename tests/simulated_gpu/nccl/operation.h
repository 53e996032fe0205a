#pragma once

#include <cuda.h>
#include <nccl.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace ingot::sim::nccl {

/// How the stand-in for NCCL refuses a call.
struct Refusal {
  ncclResult_t status;
  std::string reason;
};

void require(bool holds, std::string_view reason, ncclResult_t status = ncclInvalidArgument);

size_t sizeOf(ncclDataType_t type);

enum class Kind : uint8_t { allGather, reduceScatter, allReduce };

/// What all ranks must agree on.
struct Signature {
  bool operator==(const Signature&) const = default;

  const char* name() const;
  std::string describe() const;
  /// Of `count` elements.
  size_t partBytes() const;

  Kind kind;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t reduction = ncclSum;
};

/// One rank's call.
struct Operation {
  size_t sendBytes() const;
  size_t receiveBytes() const;

  /// Throws a Refusal for a wrong type, a buffer outside device memory or a forbidden overlap.
  void check() const;
  /// Writes the result, given all ranks' send buffers one after another.
  void finish(std::span<const std::byte> sent) const;

  Signature signature;
  CUdeviceptr send;
  CUdeviceptr receive;
  int rank;
  int ranks;
};

} // namespace ingot::sim::nccl
