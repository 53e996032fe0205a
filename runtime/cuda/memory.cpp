#include "runtime/cuda/memory.h"

#include "runtime/base/refuse.h"
#include "runtime/program/repeats.h"

#include <ingot/types.h>

#include <algorithm>

namespace ingot::cuda {

Arena::Arena(const Context& context, const format::Space& space)
    : workspaceBytes_(space.workspace_bytes() - space.staging_bytes() - space.attention_bytes()),
      stagingBytes_(space.staging_bytes()), attentionBytes_(space.attention_bytes()),
      size_(space.workspace_bytes() + space.state_bytes() + space.transient_bytes()),
      memory_(driver().memFree) {
  if (size_ == 0)
    return;
  const CUresult status = driver().memAlloc.attempt(memory_.slot(), size_);
  if (status == CUDA_ERROR_OUT_OF_MEMORY)
    refuse("the program needs {} of GPU memory, but {} has only {} free; use a smaller batch or "
           "model",
           formatBytes(size_), context.gpu().name, formatBytes(context.freeBytes()));
  driver().memAlloc.check(status);
}

CUdeviceptr Arena::address(const format::Buffer& buffer) const {
  return staging() + stagingBytes_ +
         (buffer.space() == format::kAttentionSpace ? 0 : attentionBytes_) + buffer.offset() +
         (run_ ? run_->displacementOf(buffer) : 0);
}

int64_t Arena::Run::displacementOf(const format::Buffer& buffer) const {
  const format::Window* window = windowOf(command_, buffer);
  return (window ? displacement(*window, number_) : 0) +
         static_cast<int64_t>(slot_.displacementOf(buffer));
}

PinnedMemory::PinnedMemory(size_t bytes, std::string_view purpose, unsigned flags)
    : memory_(driver().memFreeHost) {
  const CUresult status = driver().memHostAlloc.attempt(memory_.slot(), bytes, flags);
  if (status == CUDA_ERROR_OUT_OF_MEMORY)
    refuse("cannot pin {} of host memory for {}", formatBytes(bytes), purpose);
  driver().memHostAlloc.check(status);
}

void Transfers::upload(CUdeviceptr to, std::span<const std::byte> bytes) {
  for (size_t offset = 0; offset < bytes.size(); offset += kPieceBytes) {
    const Piece& piece = pieceAt(offset);
    const size_t count = std::min(kPieceBytes, bytes.size() - offset);
    driver().eventSynchronize(piece.copied);
    std::copy_n(&bytes[offset], count, piece.memory.at(0));
    driver().memcpyHtoDAsync(to + offset, piece.memory.at(0), count, stream_);
    driver().eventRecord(piece.copied, stream_);
  }
}

void Transfers::download(CUdeviceptr from, std::span<std::byte> bytes) {
  const auto countAt = [&](size_t offset) { return std::min(kPieceBytes, bytes.size() - offset); };
  const auto request = [&](size_t offset) {
    if (offset >= bytes.size())
      return;
    const Piece& piece = pieceAt(offset);
    driver().memcpyDtoHAsync(piece.memory.at(0), from + offset, countAt(offset), stream_);
    driver().eventRecord(piece.copied, stream_);
  };
  request(0);
  for (size_t offset = 0; offset < bytes.size(); offset += kPieceBytes) {
    request(offset + kPieceBytes);
    const Piece& piece = pieceAt(offset);
    driver().eventSynchronize(piece.copied);
    std::copy_n(piece.memory.at(0), countAt(offset), &bytes[offset]);
  }
}

} // namespace ingot::cuda
