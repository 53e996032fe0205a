ingot_test(functional-test
  SOURCES
    accuracy_test.cpp
    cases.cpp
    elementwise_test.cpp
    indexing_test.cpp
    integers_test.cpp
    losses_test.cpp
    nested_test.cpp
    order_test.cpp
    products_test.cpp
    random_test.cpp
    reductions_test.cpp
    resampling_test.cpp
    shapes_test.cpp
  LIBRARIES Ingot::ingot nlohmann_json::nlohmann_json)
target_precompile_headers(functional-test PRIVATE ${PROJECT_SOURCE_DIR}/tests/support/probe.h)
ingot_simulated_test(functional functional-test Order.MatchPyTorch)
ingot_simulated_test(LongFunctional functional-test -Long*)
ingot_simulated_test(LongFunctionalIn16Bits functional-test Long*)
