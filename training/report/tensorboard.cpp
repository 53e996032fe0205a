// An event file is a row of TFRecords, each with one `Event` message in Protocol Buffers. Five
// fields are too few to be worth a dependency on either.

#include "runtime/base/file.h"
#include "runtime/base/refuse.h"

#include <ingot/tensorboard.h>
#include <unistd.h>

#include <bit>
#include <chrono>

namespace ingot {

namespace {

static_assert(std::endian::native == std::endian::little);

// The numbers of the fields of Event, Summary, Summary.Value and SessionLog.
enum : uint8_t { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
enum : uint8_t { kValue = 1 };
enum : uint8_t { kTag = 1, kSimpleValue = 2 };
enum : uint8_t { kStatus = 1 };
constexpr uint64_t kStarted = 1;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

template <class Number> std::string bytesOf(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7U)
    bytes += static_cast<char>(number | 0x80U);
  return bytes + static_cast<char>(number);
}

std::string key(int field, WireType type) { return varint((field * 8) + type); }

std::string delimited(int field, const std::string& bytes) {
  return key(field, kDelimited) + varint(bytes.size()) + bytes;
}

std::string scalar(const char* tag, double value) {
  return delimited(kValue, delimited(kTag, tag) + key(kSimpleValue, kFixed32) +
                               bytesOf(static_cast<float>(value)));
}

/// The bytes followed by their CRC-32C, masked as TFRecord has it.
std::string checked(const std::string& bytes) {
  constexpr uint32_t kPolynomial = 0x82f63b78;
  constexpr uint32_t kMask = 0xa282ead8;
  uint32_t crc = UINT32_MAX;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit)
      crc = (crc >> 1U) ^ ((crc & 1U) * kPolynomial);
  }
  return bytes + bytesOf<uint32_t>(std::rotr(~crc, 15) + kMask);
}

double secondsSinceEpoch() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

} // namespace

TensorBoardLog::TensorBoardLog(const std::filesystem::path& folder, int64_t step) {
  if (std::error_code error; std::filesystem::create_directories(folder, error), error)
    refuse("cannot create the folder '{}' for TensorBoard: {}", folder.c_str(), error.message());
  // TensorBoard reads a folder's files in the order of their names.
  const std::string name =
      fmt::format("events.out.tfevents.{:.6f}.{}", secondsSinceEpoch(), getpid());
  file_ = std::make_unique<File>(File::openToWrite(folder / name));
  append(0, delimited(kFileVersion, "brain.Event:2"));
  // TensorBoard forgets what it has from this step on. A run that starts afresh has a step 0.
  append(step == 0 ? 0 : step + 1,
         delimited(kSessionLog, key(kStatus, kVarint) + varint(kStarted)));
}

TensorBoardLog::TensorBoardLog(TensorBoardLog&& other) noexcept = default;
TensorBoardLog& TensorBoardLog::operator=(TensorBoardLog&& other) noexcept = default;
TensorBoardLog::~TensorBoardLog() = default;

void TensorBoardLog::write(const StepReport& report) {
  append(report.step,
         delimited(kSummary, scalar("loss", report.loss) + scalar("grad_norm", report.gradNorm) +
                                 scalar("lr", report.rate) +
                                 scalar("loss_scale", report.lossScale) +
                                 scalar("skipped", report.skipped ? 1 : 0) +
                                 scalar("tokens", static_cast<double>(report.tokens)) +
                                 scalar("step_ms", report.milliseconds)));
}

void TensorBoardLog::write(const Validation& validation) {
  append(validation.step,
         delimited(kSummary,
                   scalar("val_loss", validation.loss) +
                       (validation.accuracy ? scalar("val_accuracy", *validation.accuracy) : "")));
}

void TensorBoardLog::append(int64_t step, const std::string& content) {
  const std::string event = key(kWallTime, kFixed64) + bytesOf(secondsSinceEpoch()) +
                            key(kStep, kVarint) + varint(step) + content;
  const std::string record = checked(bytesOf<uint64_t>(event.size())) + checked(event);
  file_->write(std::as_bytes(std::span(record)));
}

} // namespace ingot
