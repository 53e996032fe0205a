// NVRTC is loaded on first use, so that one build serves machines with and without the toolkit.
#pragma once

#include <llvm/Support/Error.h>
#include <nvrtc.h>

namespace ingot::codegen::cuda {

struct Nvrtc {
  decltype(&nvrtcVersion) version;
  decltype(&nvrtcGetErrorString) getErrorString;
  decltype(&nvrtcCreateProgram) createProgram;
  decltype(&nvrtcDestroyProgram) destroyProgram;
  decltype(&nvrtcCompileProgram) compileProgram;
  decltype(&nvrtcGetProgramLogSize) getProgramLogSize;
  decltype(&nvrtcGetProgramLog) getProgramLog;
  decltype(&nvrtcGetCUBINSize) getCubinSize;
  decltype(&nvrtcGetCUBIN) getCubin;
  decltype(&nvrtcGetPTXSize) getPtxSize;
  decltype(&nvrtcGetPTX) getPtx;
};

/// The file that $INGOT_NVRTC names. Without that, the first of CUDA 13 that is in $CUDA_HOME,
/// known to the system's loader, where it was at build time, or in /usr/local/cuda.
llvm::Expected<const Nvrtc&> loadNvrtc();

} // namespace ingot::codegen::cuda
