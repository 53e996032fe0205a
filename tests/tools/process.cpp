#include "tests/tools/process.h"

#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <stdexcept>
#include <thread>
#include <utility>

namespace ingot::test {

using namespace std::chrono_literals;

Process::Process(std::string command) {
  std::string shell = "/bin/sh";
  std::string flag = "-c";
  const std::array<char*, 4> arguments = {shell.data(), flag.data(), command.data(), nullptr};
  if (posix_spawn(&id_, shell.c_str(), nullptr, nullptr, arguments.data(), environ) != 0)
    throw std::runtime_error("cannot run " + command);
}

Process::~Process() {
  // Not SIGKILL, which would keep a launcher from ending its ranks.
  signal(SIGHUP);
  wait();
}

void Process::signal(int number) const {
  if (id_ > 0)
    kill(id_, number);
}

int Process::wait() {
  int status = 0;
  rusage usage = {};
  if (id_ == 0 || wait4(std::exchange(id_, 0), &status, 0, &usage) < 0)
    return -1;
  peakResidentBytes_ = usage.ru_maxrss * 1024;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void waitUntil(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + 2min;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline)
      throw std::runtime_error("gave up waiting");
    std::this_thread::sleep_for(200us);
  }
}

} // namespace ingot::test
