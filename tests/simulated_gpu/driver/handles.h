// The objects behind the driver API's opaque handles.
#pragma once

#include "tests/simulated_gpu/fault.h"

#include <bit>
#include <map>

namespace ingot::sim {

/// A number that no handle of any kind has had, so that a stale one is always noticed. The smallest
/// numbers name the default streams.
inline uintptr_t freshHandle() {
  static uintptr_t last = 0;
  return last += 16;
}

template <class Handle, class Object> class Handles {
public:
  explicit Handles(const char* kind) : kind_(kind) {}

  template <class... Arguments> Handle create(Arguments&&... arguments) {
    const auto handle = std::bit_cast<Handle>(freshHandle());
    objects_.try_emplace(handle, std::forward<Arguments>(arguments)...);
    return handle;
  }

  Object* find(Handle handle) {
    const auto found = objects_.find(handle);
    return found != objects_.end() ? &found->second : nullptr;
  }

  Object& operator[](Handle handle) {
    Object* object = find(handle);
    if (!object)
      fail(CUDA_ERROR_INVALID_HANDLE, "the {} {}", kind_,
           handle ? "does not exist, or no longer does" : "is null");
    return *object;
  }

  void destroy(Handle handle) {
    (*this)[handle];
    objects_.erase(handle);
  }

  std::map<Handle, Object>& all() { return objects_; }

private:
  const char* kind_;
  std::map<Handle, Object> objects_;
};

} // namespace ingot::sim
