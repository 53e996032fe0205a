if(NOT INGOT_HAS_CUDA)
  ingot_test(cuda-plan-tests SOURCES no_toolkit_test.cpp LIBRARIES Ingot::ingot)
  return()
endif()

# Not built, but the linter needs its flags.
add_library(no-toolkit-test OBJECT EXCLUDE_FROM_ALL no_toolkit_test.cpp)
target_link_libraries(no-toolkit-test PRIVATE Ingot::ingot ingot-private GTest::gmock)

ingot_test(cuda-plan-tests SOURCES workloads_test.cpp LIBRARIES Ingot::ingot ingot-ir)
ingot_use_mlir(cuda-plan-tests)

# Linked to the stand-ins, so these run on the simulated GPU even where there is a real one.
ingot_test(cuda-kernel-tests
  SOURCES attention_test.cpp kernels_test.cpp row_blocks_test.cpp step_test.cpp
  LIBRARIES Ingot::ingot simulated-driver simulated-cublaslt)
