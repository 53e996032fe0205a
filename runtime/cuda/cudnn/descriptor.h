#pragma once

#include "runtime/cuda/cudnn/library.h"

#include <algorithm>
#include <span>
#include <vector>

namespace ingot::cuda {

/// Everything in cuDNN's backend API is a descriptor: its attributes are set, it is finalized, and
/// then they can be read. Every member may throw a CudnnRefusal.
class Descriptor {
public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t kind) : handle_(cudnn().destroyDescriptor) {
    requireOfCudnn(cudnn().createDescriptor.attempt(kind, handle_.slot()));
  }

  cudnnBackendDescriptor_t handle() const { return handle_; }

  /// `Value` must be the C type that `type` stands for.
  template <class Value> Descriptor& setAll(Name name, Type type, std::span<const Value> values) {
    requireOfCudnn(cudnn().setAttribute.attempt(handle_, name, type, std::ssize(values),
                                                static_cast<const void*>(values.data())));
    return *this;
  }
  template <class Value> Descriptor& set(Name name, Type type, Value value) {
    return setAll<Value>(name, type, {&value, 1});
  }
  Descriptor& set(Name name, int64_t value) { return set(name, CUDNN_TYPE_INT64, value); }
  Descriptor& set(Name name, cudnnDataType_t value) {
    return set(name, CUDNN_TYPE_DATA_TYPE, value);
  }
  Descriptor& set(Name name, const Descriptor& value) {
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, value.handle());
  }

  Descriptor& finalize() {
    requireOfCudnn(cudnn().finalize.attempt(handle_));
    return *this;
  }

  /// Fills the start of `values`, and returns how many there are.
  template <class Value> size_t getAll(Name name, Type type, std::span<Value> values) const {
    int64_t count = 0;
    requireOfCudnn(cudnn().getAttribute.attempt(handle_, name, type, std::ssize(values), &count,
                                                static_cast<void*>(values.data())));
    return std::clamp<int64_t>(count, 0, std::ssize(values));
  }
  template <class Value = int64_t> Value get(Name name, Type type = CUDNN_TYPE_INT64) const {
    Value value = {};
    getAll<Value>(name, type, {&value, 1});
    return value;
  }

  /// The library fills descriptors that the caller has created.
  std::vector<Descriptor> getDescriptors(Name name, cudnnBackendDescriptorType_t kind,
                                         size_t most) const {
    std::vector<Descriptor> descriptors;
    std::vector<cudnnBackendDescriptor_t> handles(most);
    for (cudnnBackendDescriptor_t& each : handles)
      each = descriptors.emplace_back(kind).handle();
    const size_t count = getAll(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span(handles));
    while (descriptors.size() > count)
      descriptors.pop_back();
    return descriptors;
  }

private:
  Owned<cudnnStatus_t, cudnnBackendDescriptor_t> handle_;
};

} // namespace ingot::cuda
