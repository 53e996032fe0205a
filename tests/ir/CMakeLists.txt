ingot_test(ir-tests SOURCES derivative_test.cpp layout_test.cpp random_test.cpp
  LIBRARIES ingot-passes Ingot::runtime)
ingot_use_mlir(ir-tests)
ingot_lit_test(ir)
