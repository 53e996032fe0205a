#include "runtime/base/warn.h"

#include <ingot/warnings.h>

#include <mutex>
#include <utility>

namespace ingot {

namespace {

std::mutex mutex;
WarningHandler warningHandler;
WarningHandler noteHandler;
thread_local std::vector<std::string>* held = nullptr;

WarningHandler replace(WarningHandler& current, WarningHandler handler) {
  const std::scoped_lock lock(mutex);
  return std::exchange(current, std::move(handler));
}

void send(const WarningHandler& current, std::string_view message) {
  std::unique_lock lock(mutex);
  const WarningHandler handler = current;
  lock.unlock();
  if (handler)
    handler(message);
}

} // namespace

WarningHandler setWarningHandler(WarningHandler handler) {
  return replace(warningHandler, std::move(handler));
}

WarningHandler setNoteHandler(WarningHandler handler) {
  return replace(noteHandler, std::move(handler));
}

HeldWarnings::HeldWarnings(std::vector<std::string>& messages)
    : outer_(std::exchange(held, &messages)) {}

HeldWarnings::~HeldWarnings() { held = outer_; }

void warn(std::string_view message) {
  if (held)
    held->emplace_back(message);
  else
    send(warningHandler, message);
}

void sendNote(std::string_view message) { send(noteHandler, message); }

} // namespace ingot
