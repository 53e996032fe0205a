ingot_test(end-to-end-test
  SOURCES
    determinism_test.cpp
    edge_cases_test.cpp
    loss_scaling_test.cpp
    memory_test.cpp
    precision_test.cpp
    pytorch_test.cpp
  LIBRARIES Ingot::ingot nlohmann_json::nlohmann_json)
target_precompile_headers(end-to-end-test PRIVATE ${PROJECT_SOURCE_DIR}/tests/support/probe.h)

ingot_simulated_test(lossScaling end-to-end-test LossScaling.* Fp32Regions.TheFirstNorm*)
ingot_simulated_test(LongPrecision end-to-end-test Fp32Regions.* Precision.* Precisions/SkippedSteps.*)
