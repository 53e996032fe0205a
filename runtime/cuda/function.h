// Functions of a library that is loaded at run time, and the handles that they give out.
#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace ingot::cuda {

/// A status in words. Each library specialises it.
template <class Status> std::string describe(Status status);

/// Looks where the system does, and then in the toolkit. Null if it is in neither place.
void* openToolkitLibrary(const std::string& name);

/// Throws an Error.
[[noreturn]] void throwFailure(std::string_view function, std::string_view status);
/// For destructors. It is silent once a failure has been thrown, since later calls fail for the
/// same cause.
void warnOfFailure(const char* function, int status) noexcept;

template <class Pointer> class Function;

/// A library's function whose status cannot be ignored. A status of 0 is success.
template <class Status, class... Parameters> class Function<Status (*)(Parameters...)> {
public:
  Function(const char* name, void* address)
      : name_(name), address_(reinterpret_cast<Status (*)(Parameters...)>(address)) {}

  void operator()(Parameters... arguments) const { check(address_(arguments...)); }

  /// For a caller that expects some failures, and gives the others to `check`.
  [[nodiscard]] Status attempt(Parameters... arguments) const { return address_(arguments...); }

  void check(Status status) const {
    if (status != Status{})
      throwFailure(name_, describe(status));
  }

  void cleanUp(Parameters... arguments) const noexcept {
    if (const Status status = address_(arguments...); status != Status{})
      warnOfFailure(name_, status);
  }

private:
  const char* name_;
  Status (*address_)(Parameters...);
};

/// A handle, and the function that ends its life.
template <class Status, class Handle> class Owned {
public:
  explicit Owned(const Function<Status (*)(Handle)>& destroy) : destroy_(destroy) {}
  Owned(Owned&& other) noexcept
      : destroy_(other.destroy_), handle_(std::exchange(other.handle_, Handle{})) {}
  Owned& operator=(Owned&&) = delete;
  ~Owned() {
    if (handle_)
      destroy_.cleanUp(handle_);
  }

  /// Where the function that creates the handle puts it.
  Handle* slot() { return &handle_; }
  operator Handle() const { return handle_; }

private:
  const Function<Status (*)(Handle)>& destroy_;
  Handle handle_ = {};
};

} // namespace ingot::cuda
