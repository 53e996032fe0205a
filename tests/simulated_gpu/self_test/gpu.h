// A client of the simulated driver, for the driver's own tests.
#pragma once

#include <cuda.h>

#include <cstring>
#include <functional>
#include <string>
#include <vector>

namespace ingot::sim::test {

/// Throws unless the call has succeeded.
void check(CUresult result);

/// NVRTC's PTX for sm_80. It also makes the cubin, so ptxas has checked any inline assembly.
std::string compileToPtx(const std::string& source);

struct Outcome {
  CUresult result;
  /// What the driver printed.
  std::string message;
};

Outcome outcomeOf(const std::function<CUresult()>& call);

struct Geometry {
  unsigned threads = 32;
  unsigned blocks = 1;
  unsigned sharedBytes = 0;
};

/// Sets an environment variable while it lives.
class Setting {
public:
  Setting(const char* variable, const std::string& value);
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting();

private:
  const char* variable_;
};

/// The primary context and a stream. What a test creates ends with the context.
class Gpu {
public:
  Gpu();
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  static CUstream newStream();
  static CUevent newEvent(unsigned flags = CU_EVENT_DISABLE_TIMING);
  static CUdeviceptr allocate(size_t bytes);
  /// The kernel named "probe".
  static CUfunction load(const std::string& ptx);

  template <class T> static T* pin(size_t count = 1) {
    void* pointer = nullptr;
    check(cuMemHostAlloc(&pointer, count * sizeof(T), 0));
    return static_cast<T*>(pointer);
  }

  template <class T> CUdeviceptr upload(const std::vector<T>& values) const {
    const size_t bytes = values.size() * sizeof(T);
    const CUdeviceptr address = allocate(bytes);
    check(cuMemcpyHtoDAsync(address, std::memcpy(pin<char>(bytes), values.data(), bytes), bytes,
                            stream));
    return address;
  }

  template <class T> std::vector<T> download(CUdeviceptr address, size_t count) const {
    T* values = pin<T>(count);
    check(cuMemcpyDtoHAsync(values, address, count * sizeof(T), stream));
    check(cuStreamSynchronize(stream));
    return {values, values + count};
  }

  template <class... Arguments>
  CUresult launch(CUfunction kernel, Geometry geometry, Arguments... arguments) const {
    void* pointers[] = {&arguments..., nullptr};
    return cuLaunchKernel(kernel, geometry.blocks, 1, 1, geometry.threads, 1, 1,
                          geometry.sharedBytes, stream, pointers, nullptr);
  }

  /// Runs `probe(T* results, arguments...)` and returns its results.
  template <class T, class... Arguments>
  std::vector<T> run(const std::string& source, Geometry geometry, size_t results,
                     Arguments... arguments) const {
    const CUdeviceptr address = allocate(results * sizeof(T));
    check(launch(load(compileToPtx(source)), geometry, address, arguments...));
    return download<T>(address, results);
  }

  CUcontext context = nullptr;
  CUstream stream = nullptr;
};

} // namespace ingot::sim::test
