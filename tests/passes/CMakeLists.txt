ingot_test(passes-tests
  SOURCES data_parallel_test.cpp expert_parallel_test.cpp large_block_test.cpp pipeline_test.cpp
  LIBRARIES Ingot::ingot ingot-core ingot-passes)
ingot_use_mlir(passes-tests)
ingot_lit_test(passes)
