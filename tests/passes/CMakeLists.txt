ingot_test(passes-tests SOURCES pipeline_test.cpp LIBRARIES Ingot::ingot ingot-core ingot-passes)
ingot_use_mlir(passes-tests)
ingot_lit_test(passes)
