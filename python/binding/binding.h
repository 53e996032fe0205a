// The extension module ingot._core. The package around it is the documented interface.
#pragma once

#include "runtime/base/warn.h"

#include <ingot/options.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

namespace ingot::python {

namespace nb = nanobind;

/// Flags of the command line with their values.
using Flags = std::vector<std::pair<std::string, std::string>>;

inline RunOptions optionsOf(const Flags& flags) {
  RunOptions options;
  for (const auto& [name, value] : flags)
    options.set(name, value);
  return options;
}

/// While it lives, other threads may run Python.
class WithoutLock {
public:
  WithoutLock() = default;
  WithoutLock(const WithoutLock&) = delete;
  WithoutLock& operator=(const WithoutLock&) = delete;
  ~WithoutLock() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // Python is exiting, and ends this daemon thread by an unwinding that would abort in C++. So
      // the thread waits for the process to end, as Python itself has it do from 3.14 on.
      while (true)
        pause();
    }
  }

private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// Gives Python's `warnings` those of the library.
inline void issue(const std::vector<std::string>& warnings) {
  constexpr int kCallerOfPackage = 2;
  for (const std::string& warning : warnings) {
    if (PyErr_WarnEx(PyExc_UserWarning, warning.c_str(), kCallerOfPackage) != 0)
      throw nb::python_error();
  }
}

/// Runs `work` without the interpreter's lock, and then issues its warnings.
template <class Work> void runUnlocked(const Work& work) {
  std::vector<std::string> warnings;
  {
    const WithoutLock unlocked;
    const HeldWarnings held(warnings);
    work();
  }
  issue(warnings);
}

void bindCompiler(nb::module_& module);
void bindTrainer(nb::module_& module);

} // namespace ingot::python
