# Stand-ins for NVIDIA's driver, cuBLASLt, cuDNN and NCCL. With their folder on LD_LIBRARY_PATH the
# unchanged runtime runs on a simulated GPU; driver/settings.h lists the variables that describe it.
if(NOT INGOT_HAS_CUDA)
  return()
endif()

add_library(ptx-interpreter OBJECT
  ptx/instructions/bits.cpp
  ptx/instructions/collective.cpp
  ptx/instructions/control.cpp
  ptx/instructions/conversion.cpp
  ptx/instructions/float_modes.cpp
  ptx/instructions/floating.cpp
  ptx/instructions/integer.cpp
  ptx/instructions/matrix.cpp
  ptx/instructions/memory.cpp
  ptx/instructions/moves.cpp
  ptx/instructions/warpgroup.cpp
  ptx/addressing.cpp
  ptx/decoder.cpp
  ptx/grid.cpp
  ptx/module.cpp
  ptx/reconvergence.cpp
  ptx/shared_memory.cpp
  ptx/syntax.cpp
  ptx/tokens.cpp
  ptx/types.cpp
  ptx/warp.cpp
  device_memory.cpp)
target_link_libraries(ptx-interpreter PRIVATE ingot-cuda-headers ingot-private)
target_precompile_headers(ptx-interpreter PRIVATE
  <cuda.h> <fmt/format.h> <algorithm> <cmath> <functional> <optional> <span> <unordered_map>
  <unordered_set> <vector>)

# Its speed comes from vectorised loops over a warp, fused multiply-adds among them. Unrolling them
# as well would only slow the build.
target_compile_options(ptx-interpreter PRIVATE -O2 -fno-math-errno -fno-unroll-loops)
include(CheckCXXSourceRuns)
check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"x86-64-v3\"); }"
  INGOT_HOST_HAS_X86_64_V3)
if(INGOT_HOST_HAS_X86_64_V3)
  target_compile_options(ptx-interpreter PRIVATE -march=x86-64-v3)
endif()

add_library(simulated-driver SHARED
  driver/call.cpp
  driver/context.cpp
  driver/device.cpp
  driver/entry_points.cpp
  driver/errors.cpp
  driver/extensions.cpp
  driver/graphs.cpp
  driver/memory.cpp
  driver/modules.cpp
  driver/schedule.cpp
  driver/settings.cpp
  driver/streams.cpp)
set_target_properties(simulated-driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulated-gpu)
target_link_libraries(simulated-driver
  PUBLIC ingot-cuda-headers
  PRIVATE ptx-interpreter ingot-private)
target_link_options(simulated-driver PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/driver/exports.map)
# The rest is bookkeeping, which takes longer to optimise than to run.
target_compile_options(simulated-driver PRIVATE -O0)
target_precompile_headers(simulated-driver PRIVATE driver/call.h)

add_subdirectory(cublaslt)
if(INGOT_HAS_CUDNN)
  add_subdirectory(cudnn)
endif()
if(INGOT_HAS_NCCL)
  add_subdirectory(nccl)
endif()
add_subdirectory(self_test)
add_subdirectory(outside)
