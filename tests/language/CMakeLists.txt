ingot_test(language-tests
  SOURCES grad_test.cpp random_programs_test.cpp scan_test.cpp ../conformance/oracle.cpp
  LIBRARIES Ingot::ingot ingot-core ingot-passes nlohmann_json::nlohmann_json)
ingot_use_mlir(language-tests)
if(INGOT_HAS_MPI)
  target_link_libraries(language-tests PRIVATE test-launch)
  target_compile_definitions(language-tests PRIVATE INGOT_HAS_MPI)
endif()

set(quick Scan.Carries* Scan.EachStep* Seeds/*/1)
ingot_simulated_test(scan language-tests ${quick})
ingot_simulated_test(LongScan language-tests Scan.* LongScan.* Grad.* LongGrad.* -${quick})
ingot_simulated_test(LongRandomPrograms language-tests Seeds/* LongSeeds/*/? LongSeeds/*/1?)
if(INGOT_HAS_MPI AND INGOT_HAS_NCCL)
  ingot_simulated_test(LongScanOnRanks language-tests ScanOnRanks.*)
endif()
