ingot_test(cuda-runtime-tests
  SOURCES
    ../heap_counter.cpp
    ../toy_builder.cpp
    admission_test.cpp
    gemm_test.cpp
    refusals_test.cpp
    step_test.cpp
    toy_programs.cpp
  LIBRARIES Ingot::runtime simulated-cublaslt ${INGOT_NVRTC})
# The runtime's dlopen then finds the stand-ins already loaded, whatever the machine has.
target_link_options(cuda-runtime-tests PRIVATE LINKER:--no-as-needed)
target_compile_definitions(cuda-runtime-tests PRIVATE
  INGOT_TOY_KERNELS="${CMAKE_CURRENT_SOURCE_DIR}/toy_kernels.cu")
