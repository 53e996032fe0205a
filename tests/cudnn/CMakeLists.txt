if(NOT INGOT_HAS_CUDNN)
  return()
endif()

# Linked to the stand-ins, so these run on the simulated GPU even where there is a real one.
ingot_test(cudnn-tests
  SOURCES ../conformance/oracle.cpp attention_test.cpp
  LIBRARIES Ingot::ingot ingot-core ingot-passes simulated-driver simulated-cublaslt simulated-cudnn)
target_link_options(cudnn-tests PRIVATE LINKER:--no-as-needed)
ingot_use_mlir(cudnn-tests)

if(INGOT_HAS_MPI AND INGOT_HAS_NCCL)
  ingot_test(cudnn-ranks-tests
    SOURCES ranks_test.cpp
    LIBRARIES Ingot::ingot simulated-cublaslt simulated-cudnn simulated-nccl test-launch)
  target_link_options(cudnn-ranks-tests PRIVATE LINKER:--no-as-needed)
endif()

# The real cuDNN plans for a GPU that is only described to it, if it finds some driver to load. The
# toolkit's stub will do.
find_library(INGOT_CUDNN NAMES libcudnn.so.9 HINTS ${INGOT_CUDNN_INCLUDE}/../lib)
find_file(INGOT_DRIVER_STUB libcuda.so PATHS ${INGOT_CUDA_LIBRARIES}/stubs NO_DEFAULT_PATH)
if(INGOT_CUDNN AND INGOT_DRIVER_STUB)
  ingot_test(real-cudnn-tests SOURCES engines_test.cpp LIBRARIES Ingot::ingot ingot-cuda-headers)
  target_compile_definitions(real-cudnn-tests PRIVATE
    INGOT_CUDNN="${INGOT_CUDNN}" INGOT_DRIVER_STUB="${INGOT_DRIVER_STUB}")
else()
  message(STATUS "Not testing against the real cuDNN: it or the toolkit's stub of the driver is missing")
endif()
