ingot_test(conformance-tests
  SOURCES attention_test.cpp elements_test.cpp oracle.cpp random_graph.cpp random_graph_test.cpp
    shapes_test.cpp
  LIBRARIES Ingot::ingot ingot-core ingot-passes)
ingot_use_mlir(conformance-tests)
