ingot_test(conformance-tests
  SOURCES attention_test.cpp elements_test.cpp oracle.cpp random_graph.cpp random_graph_test.cpp
    shapes_test.cpp
  LIBRARIES Ingot::ingot ingot-core ingot-passes)
ingot_use_mlir(conformance-tests)

# The same suite again on the simulated GPU.
if(INGOT_HAS_CUDA)
  add_dependencies(conformance-tests simulated-driver simulated-cublaslt)
  set(simulated ${CMAKE_COMMAND} -E env INGOT_TEST_DEVICE=cuda
    LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/simulated-gpu $<TARGET_FILE:conformance-tests>)
  # NVRTC takes a fifth of a second a kernel, so most of it is in the long tier.
  set(quick Matmul.*:Reduction.*:Elements.Rounding*:*/causalDropout:Seeds/*/2:Seeds/*/7)
  add_test(NAME simulated.conformance COMMAND ${simulated} --gtest_filter=${quick})
  add_test(NAME simulated.LongConformance COMMAND ${simulated} --gtest_filter=-Long*:${quick})
  set_tests_properties(simulated.LongConformance PROPERTIES LABELS long)
endif()
