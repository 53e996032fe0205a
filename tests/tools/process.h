#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>

namespace ingot::test {

/// A shell command that runs while the test goes on. With `exec`, signals reach the program itself.
class Process {
public:
  explicit Process(std::string command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  /// Ends it, if the test has not waited for it.
  ~Process();

  void signal(int number) const;
  /// The exit status, or 128 and the number of the signal that killed it.
  int wait();
  /// Known after `wait`.
  uint64_t peakResidentBytes() const { return peakResidentBytes_; }

private:
  pid_t id_ = 0;
  uint64_t peakResidentBytes_ = 0;
};

/// Polls. Throws if that takes minutes.
void waitUntil(const std::function<bool()>& holds);

} // namespace ingot::test
