ingot_test(frontend-test
  SOURCES checks_test.cpp errors_test.cpp experts_test.cpp functions_test.cpp graph_test.cpp
    layers_test.cpp optimizer_test.cpp routed_experts_test.cpp
  LIBRARIES Ingot::ingot)
target_precompile_headers(frontend-test PRIVATE ${PROJECT_SOURCE_DIR}/tests/support/probe.h)
ingot_simulated_test(LongExperts frontend-test Order.* StackExperts.Each* Moe.* RoutedExperts.*)
