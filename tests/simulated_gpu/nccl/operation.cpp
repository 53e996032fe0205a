#include "tests/simulated_gpu/nccl/operation.h"

#include "tests/simulated_gpu/extensions.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <cstring>

namespace ingot::sim::nccl {

namespace {

/// As a GPU's instructions do, the maximum and the minimum of floats drop a NaN.
template <class Value> Value reduce(ncclRedOp_t reduction, Value a, Value b) {
  if (reduction == ncclSum)
    return a + b;
  return static_cast<Value>(reduction == ncclMax ? std::fmax(a, b) : std::fmin(a, b));
}

/// From the last rank down, so that nothing comes to rely on the order of the CPU's reductions.
template <class Value>
void reduceAll(const Operation& operation, const std::byte* first, std::byte* result) {
  for (size_t offset = 0; offset < operation.receiveBytes(); offset += sizeof(Value)) {
    Value total = {};
    for (int rank = operation.ranks - 1; rank >= 0; --rank) {
      Value value = {};
      std::memcpy(&value, first + (rank * operation.sendBytes()) + offset, sizeof value);
      total =
          rank == operation.ranks - 1 ? value : reduce(operation.signature.reduction, total, value);
    }
    std::memcpy(result + offset, &total, sizeof total);
  }
}

} // namespace

void require(bool holds, std::string_view reason, ncclResult_t status) {
  if (!holds)
    throw Refusal{status, std::string(reason)};
}

size_t sizeOf(ncclDataType_t type) {
  // By `ncclDataType_t`.
  constexpr std::array<size_t, ncclNumTypes> kSizes = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  require(type >= 0 && type < ncclNumTypes, "the type is unknown");
  return kSizes[type];
}

const char* Signature::name() const {
  constexpr std::array kNames = {"ncclAllGather", "ncclReduceScatter", "ncclAllReduce"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string Signature::describe() const {
  return fmt::format("{}(count {}, type {}, reduction {})", name(), count, static_cast<int>(type),
                     static_cast<int>(reduction));
}

size_t Signature::partBytes() const { return count * sizeOf(type); }

size_t Operation::sendBytes() const {
  return signature.partBytes() * (signature.kind == Kind::reduceScatter ? ranks : 1);
}

size_t Operation::receiveBytes() const {
  return signature.partBytes() * (signature.kind == Kind::allGather ? ranks : 1);
}

void Operation::check() const {
  if (signature.kind >= Kind::reduceScatter) {
    require(signature.type == ncclFloat32 || signature.type == ncclInt32,
            "reductions of this type are not simulated", ncclInternalError);
    require(signature.reduction == ncclSum || signature.reduction == ncclMax ||
                signature.reduction == ncclMin,
            "this reduction is not simulated", ncclInternalError);
  }
  require(ingotSimMemory(send, sendBytes()) && ingotSimMemory(receive, receiveBytes()),
          "a buffer is not inside one allocation of device memory");
  require(send % sizeOf(signature.type) == 0 && receive % sizeOf(signature.type) == 0,
          "a buffer is misaligned");

  const size_t own = rank * signature.partBytes();
  const bool isInPlace = (signature.kind == Kind::allGather && send == receive + own) ||
                         (signature.kind == Kind::reduceScatter && receive == send + own) ||
                         (signature.kind == Kind::allReduce && send == receive);
  require(isInPlace || send + sendBytes() <= receive || receive + receiveBytes() <= send,
          "the buffers overlap, and not as an operation in place has them");
}

void Operation::finish(std::span<const std::byte> sent) const {
  auto* result = static_cast<std::byte*>(ingotSimMemory(receive, receiveBytes()));
  require(result != nullptr, "the receive buffer has been freed");
  const size_t part = signature.partBytes();
  const std::byte* first = sent.data() + (sendBytes() > part ? rank * part : 0);
  if (signature.kind < Kind::reduceScatter) {
    for (int peer = 0; peer < ranks; ++peer)
      std::memcpy(result + (peer * part), first + (peer * sendBytes()), part);
  } else if (signature.type == ncclFloat32) {
    reduceAll<float>(*this, first, result);
  } else if (signature.reduction == ncclSum) {
    reduceAll<uint32_t>(*this, first, result);
  } else {
    reduceAll<int32_t>(*this, first, result);
  }
}

} // namespace ingot::sim::nccl
