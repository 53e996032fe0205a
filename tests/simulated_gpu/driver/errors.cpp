// The driver API: the names of the results that the simulated driver gives.

#include <cuda.h>

namespace {

struct Result {
  CUresult code;
  const char* name;
  const char* meaning;
};

#define RESULT(code, meaning) {code, #code, meaning}

constexpr Result kResults[] = {
    RESULT(CUDA_SUCCESS, "no error"),
    RESULT(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    RESULT(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    RESULT(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialised"),
    RESULT(CUDA_ERROR_NO_DEVICE, "no device"),
    RESULT(CUDA_ERROR_INVALID_DEVICE, "invalid device"),
    RESULT(CUDA_ERROR_INVALID_CONTEXT, "invalid context"),
    RESULT(CUDA_ERROR_NO_BINARY_FOR_GPU, "no code for this device"),
    RESULT(CUDA_ERROR_INVALID_PTX, "the PTX does not compile for this device"),
    RESULT(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX is newer than the driver"),
    RESULT(CUDA_ERROR_OPERATING_SYSTEM, "a system call failed"),
    RESULT(CUDA_ERROR_INVALID_HANDLE, "invalid handle"),
    RESULT(CUDA_ERROR_ILLEGAL_STATE, "not possible in the present state"),
    RESULT(CUDA_ERROR_NOT_FOUND, "no such symbol"),
    RESULT(CUDA_ERROR_NOT_READY, "not ready"),
    RESULT(CUDA_ERROR_ILLEGAL_ADDRESS, "illegal memory access"),
    RESULT(CUDA_ERROR_ILLEGAL_INSTRUCTION, "illegal instruction"),
    RESULT(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address"),
    RESULT(CUDA_ERROR_LAUNCH_FAILED, "a kernel failed"),
    RESULT(CUDA_ERROR_NOT_PERMITTED, "not permitted"),
    RESULT(CUDA_ERROR_NOT_SUPPORTED, "not supported"),
    RESULT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not allowed during a capture"),
    RESULT(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error invalidated the capture"),
    RESULT(CUDA_ERROR_STREAM_CAPTURE_MERGE, "would merge two captures"),
    RESULT(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began on another stream"),
    RESULT(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "the capture has unjoined work"),
    RESULT(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "depends on work outside the capture"),
    RESULT(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the capture depends on the legacy stream"),
    RESULT(CUDA_ERROR_CAPTURED_EVENT, "the event was recorded in a capture"),
    RESULT(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread")};

#undef RESULT

CUresult lookUp(CUresult code, const char* const Result::* field, const char** text) {
  *text = nullptr;
  for (const Result& result : kResults)
    if (result.code == code)
      *text = result.*field;
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

} // namespace

CUresult cuGetErrorName(CUresult code, const char** text) {
  return lookUp(code, &Result::name, text);
}

CUresult cuGetErrorString(CUresult code, const char** text) {
  return lookUp(code, &Result::meaning, text);
}
