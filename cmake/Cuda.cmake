# The CUDA toolkit is optional. Its headers and NVRTC are needed to build the back end; NVRTC, the
# driver and cuBLASLt are loaded at run time, so that what is built here starts on any machine.

option(INGOT_CUDA "Build the CUDA back end if the toolkit is there" ON)
set(INGOT_HAS_CUDA OFF)
if(NOT INGOT_CUDA)
  return()
endif()

# The last is what `scripts/install test` fetches on a machine without a toolkit.
find_library(INGOT_NVRTC NAMES libnvrtc.so.13 PATH_SUFFIXES lib64 lib
  HINTS ENV CUDA_HOME /usr/local/cuda ${INGOT_DEVELOPMENT_CACHE}/cuda/toolkit/nvidia/cu13)
if(NOT INGOT_NVRTC)
  message(STATUS "Building without CUDA: there is no NVRTC of CUDA 13")
  return()
endif()

# Beside the library, since another toolkit on this machine may be of another version.
cmake_path(GET INGOT_NVRTC PARENT_PATH INGOT_CUDA_LIBRARIES)
find_path(INGOT_CUDA_INCLUDE nvrtc.h HINTS ${INGOT_CUDA_LIBRARIES}/../include REQUIRED)
foreach(header cuda.h cublasLt.h nvtx3/nvToolsExt.h)
  if(NOT EXISTS ${INGOT_CUDA_INCLUDE}/${header})
    message(FATAL_ERROR "The CUDA toolkit lacks ${INGOT_CUDA_INCLUDE}/${header}. Install the "
      "whole toolkit, or configure with -DINGOT_CUDA=OFF.")
  endif()
endforeach()

# For the tests that link NVRTC. It opens this library by name, which outside the system's folders
# works only once it is loaded.
file(GLOB builtins ${INGOT_CUDA_LIBRARIES}/libnvrtc-builtins.so.13.?)
set(INGOT_NVRTC ${INGOT_NVRTC} ${builtins})

set(INGOT_HAS_CUDA ON)
add_library(ingot-cuda-headers INTERFACE)
target_include_directories(ingot-cuda-headers SYSTEM INTERFACE ${INGOT_CUDA_INCLUDE})
