#pragma once

#include "runtime/base/file.h"
#include "runtime/format/format.h"

#include <cstdint>
#include <memory>
#include <string>

namespace ingot::cpu {

using Kernel = void (*)(void* const* arguments, int64_t task, void* scratch);

/// A module's shared object, loaded straight from memory.
class Library {
public:
  /// Throws an InputError if this CPU cannot run the code.
  explicit Library(const format::Module& module);

  Kernel kernel(const std::string& name) const;

private:
  struct Closer {
    void operator()(void* handle) const;
  };

  /// Stays open while the code is loaded: that keeps its name taken, and lets profilers read it.
  File image_;
  std::unique_ptr<void, Closer> handle_;
};

} // namespace ingot::cpu
