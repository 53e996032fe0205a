ingot_test(fp8-tests
  SOURCES casts_test.cpp linear_test.cpp
  LIBRARIES Ingot::compiler nlohmann_json::nlohmann_json)
ingot_use_mlir(fp8-tests)
ingot_simulated_test(fp8 fp8-tests *Fp8Casts.InKernels* Fp8Linear.Matches*)
ingot_simulated_test(LongFp8 fp8-tests Fp8Linear.* -Fp8Linear.Matches*)

if(INGOT_HAS_CUDA)
  target_sources(fp8-tests PRIVATE cuda_plan_test.cpp)
  set_tests_properties(simulated.fp8 simulated.LongFp8 PROPERTIES
    ENVIRONMENT INGOT_SIM_COMPUTE_CAPABILITY=89)
endif()
