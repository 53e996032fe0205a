# Other people's kernels on the simulated GPU. Only `scripts/install long-simulated_gpu` fetches nvcc,
# CUTLASS and CUB, so the first tests make the PTX.
set(packages ${INGOT_DEVELOPMENT_CACHE}/outside-kernels/packages)
foreach(file cutlass_gemm cub_reductions)
  add_test(NAME LongOutsideKernels.Compiles.${file}
    COMMAND ${packages}/nvidia/cu13/bin/nvcc -ptx -arch=sm_80 -std=c++17 --expt-relaxed-constexpr
      -DNDEBUG -I ${packages}/cutlass_library/source/include ${CMAKE_CURRENT_SOURCE_DIR}/${file}.cu)
  set_tests_properties(LongOutsideKernels.Compiles.${file} PROPERTIES LABELS long FIXTURES_SETUP ptx)
endforeach()

add_executable(outside-kernels-tests outside_test.cpp ../self_test/gpu.cpp)
set_target_properties(outside-kernels-tests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(outside-kernels-tests PRIVATE
  INGOT_OUTSIDE_PTX="${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(outside-kernels-tests PRIVATE
  simulated-driver ${INGOT_NVRTC} ingot-runtime ingot-private GTest::gmock_main)
target_link_options(outside-kernels-tests PRIVATE LINKER:--disable-new-dtags)
ingot_finish_test(outside-kernels-tests)
add_test(NAME LongOutsideKernels.GiveTheRightResults COMMAND outside-kernels-tests)
set_tests_properties(LongOutsideKernels.GiveTheRightResults PROPERTIES
  LABELS long FIXTURES_REQUIRED ptx)
