if(NOT INGOT_HAS_CUDA)
  ingot_test(cuda-plan-tests SOURCES no_toolkit_test.cpp LIBRARIES Ingot::ingot)
  return()
endif()

ingot_test(cuda-plan-tests SOURCES workloads_test.cpp LIBRARIES Ingot::ingot ingot-ir)
ingot_use_mlir(cuda-plan-tests)

# Linked to the stand-ins, so these run on the simulated GPU even where there is a real one.
ingot_test(cuda-kernel-tests
  SOURCES attention_test.cpp kernels_test.cpp step_test.cpp
  LIBRARIES Ingot::ingot simulated-driver simulated-cublaslt)
