# The CUDA toolkit is optional. Its headers and NVRTC are needed to build the back end; the driver
# and cuBLASLt are loaded at run time.

option(INGOT_CUDA "Build the CUDA back end if the toolkit is there" ON)
set(INGOT_HAS_CUDA OFF)
if(INGOT_CUDA)
  find_path(INGOT_CUDA_INCLUDE nvrtc.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
  find_library(INGOT_NVRTC NAMES libnvrtc.so.13 HINTS ENV CUDA_HOME /usr/local/cuda
    PATH_SUFFIXES lib64 lib)
  if(INGOT_CUDA_INCLUDE AND INGOT_NVRTC)
    set(INGOT_HAS_CUDA ON)
    add_library(ingot-cuda-headers INTERFACE)
    target_include_directories(ingot-cuda-headers SYSTEM INTERFACE ${INGOT_CUDA_INCLUDE})
  endif()
endif()
