# NCCL is optional, and comes apart from the toolkit. Its header is needed to build for several GPUs;
# the library is loaded at run time.

set(INGOT_HAS_NCCL OFF)
if(NOT INGOT_HAS_CUDA)
  return()
endif()

# The second is where `scripts/install test` puts it.
find_path(INGOT_NCCL_INCLUDE nccl.h
  HINTS ${INGOT_CUDA_INCLUDE} ${INGOT_DEVELOPMENT_CACHE}/cuda/toolkit/nvidia/nccl/include)
if(INGOT_NCCL_INCLUDE)
  file(STRINGS ${INGOT_NCCL_INCLUDE}/nccl.h is_recent REGEX "^#define NCCL_MINOR (1[89]|[2-9][0-9])")
endif()
if(is_recent)
  set(INGOT_HAS_NCCL ON)
  target_include_directories(ingot-cuda-headers SYSTEM INTERFACE ${INGOT_NCCL_INCLUDE})
else()
  message(STATUS "Building for one GPU only: there is no nccl.h of NCCL 2.18 or later")
endif()
