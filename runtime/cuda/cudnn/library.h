// cuDNN's backend API, loaded at run time when a program has attention for it.
#pragma once

#include "runtime/cuda/function.h"

#include <cudnn_graph.h>

#include <stdexcept>

namespace ingot::cuda {

template <> std::string describe(cudnnStatus_t status);

/// cuDNN is missing, or will not do what it is asked. Our own kernels can still do it.
class CudnnRefusal : public std::runtime_error {
public:
  using runtime_error::runtime_error;
};

/// Throws a CudnnRefusal, in the library's own words, for any status but success.
void requireOfCudnn(cudnnStatus_t status);

/// Throws a CudnnRefusal if the library or the function is missing.
void* findInCudnn(const char* name);

// NOLINTBEGIN(bugprone-macro-parentheses): it declares a member.
#define INGOT_FUNCTION(member, name)                                                               \
  Function<decltype(&(name))> member = {#name, findInCudnn(#name)}
// NOLINTEND(bugprone-macro-parentheses)

struct Cudnn {
  INGOT_FUNCTION(create, cudnnCreate);
  INGOT_FUNCTION(destroy, cudnnDestroy);
  INGOT_FUNCTION(setStream, cudnnSetStream);

  INGOT_FUNCTION(createDescriptor, cudnnBackendCreateDescriptor);
  INGOT_FUNCTION(destroyDescriptor, cudnnBackendDestroyDescriptor);
  INGOT_FUNCTION(setAttribute, cudnnBackendSetAttribute);
  INGOT_FUNCTION(getAttribute, cudnnBackendGetAttribute);
  INGOT_FUNCTION(finalize, cudnnBackendFinalize);
  INGOT_FUNCTION(execute, cudnnBackendExecute);
};

#undef INGOT_FUNCTION

/// Throws a CudnnRefusal if the library is missing.
const Cudnn& cudnn();

/// "cuDNN 9.19.0". Throws a CudnnRefusal if the library is missing or too old.
std::string cudnnName();

} // namespace ingot::cuda
