#include "training/data/unpacker.h"

#include "runtime/base/refuse.h"

#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <new>

namespace ingot {

namespace {

constexpr size_t kPartBytes = 1 << 16;
constexpr uint32_t kGzipMagic = 0x088b1f;
constexpr uint32_t kGzipMask = 0xffffff;

std::shared_ptr<z_stream> startGzip() {
  constexpr int kGzipFraming = 16;
  const std::shared_ptr<z_stream> stream(new z_stream{}, [](z_stream* ended) {
    inflateEnd(ended);
    delete ended;
  });
  if (inflateInit2(stream.get(), MAX_WBITS + kGzipFraming) != Z_OK)
    throw std::bad_alloc();
  return stream;
}

std::shared_ptr<ZSTD_DCtx> startZstd() {
  const std::shared_ptr<ZSTD_DCtx> stream(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!stream)
    throw std::bad_alloc();
  // Large corpora are packed with `zstd --long`.
  ZSTD_DCtx_setParameter(stream.get(), ZSTD_d_windowLogMax,
                         ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  return stream;
}

} // namespace

Unpacker::Unpacker(std::filesystem::path path)
    : path_(std::move(path)), file_(std::make_shared<const WatchedFile>(path_)) {
  uint32_t magic = 0;
  if (file_->size() >= sizeof magic)
    file_->read(0, std::as_writable_bytes(std::span(&magic, 1)));
  if ((magic & kGzipMask) == kGzipMagic)
    gzip_ = startGzip();
  else if (magic == ZSTD_MAGICNUMBER || magic == ZSTD_MAGIC_SKIPPABLE_START)
    zstd_ = startZstd();
}

size_t Unpacker::readStored(std::span<char> bytes) {
  bytes = bytes.first(std::min<uint64_t>(bytes.size(), file_->size() - offset_));
  file_->read(offset_, std::as_writable_bytes(bytes));
  offset_ += bytes.size();
  return bytes.size();
}

size_t Unpacker::read(std::span<char> bytes) {
  if (!isCompressed())
    return readStored(bytes);
  size_t done = 0;
  while (done < bytes.size()) {
    if (pending_.empty()) {
      packed_.resize(kPartBytes);
      pending_ = std::span(packed_).first(readStored(packed_));
    }
    const bool isSpent = pending_.empty();
    if (isSpent && !isWithinStream_)
      break;
    const std::span<char> room = bytes.subspan(done);
    const size_t made = gzip_ ? inflateInto(room) : decompressInto(room);
    if (isSpent && made == 0 && isWithinStream_)
      refuseDamaged("it is cut short");
    done += made;
  }
  return done;
}

size_t Unpacker::inflateInto(std::span<char> bytes) {
  z_stream& stream = *gzip_;
  if (!isWithinStream_)
    inflateReset(&stream);
  stream.next_in = reinterpret_cast<Bytef*>(pending_.data());
  stream.avail_in = pending_.size();
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_out = bytes.size();
  const int status = inflate(&stream, Z_NO_FLUSH);
  if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
    refuseDamaged(stream.msg ? stream.msg : zError(status));
  isWithinStream_ = status != Z_STREAM_END;
  pending_ = pending_.last(stream.avail_in);
  return bytes.size() - stream.avail_out;
}

size_t Unpacker::decompressInto(std::span<char> bytes) {
  ZSTD_inBuffer from = {pending_.data(), pending_.size(), 0};
  ZSTD_outBuffer to = {bytes.data(), bytes.size(), 0};
  const size_t status = ZSTD_decompressStream(zstd_.get(), &to, &from);
  if (ZSTD_isError(status) != 0)
    refuseDamaged(ZSTD_getErrorName(status));
  isWithinStream_ = status != 0;
  pending_ = pending_.subspan(from.pos);
  return to.pos;
}

void Unpacker::refuseDamaged(std::string_view reason) const {
  refuse("'{}' is a damaged {} file: {}; fetch or pack it again", path_.c_str(),
         gzip_ ? "gzip" : "zstd", reason);
}

} // namespace ingot
