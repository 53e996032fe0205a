ingot_test(conformance-tests
  SOURCES attention_test.cpp elements_test.cpp oracle.cpp random_graph.cpp random_graph_test.cpp
    range_test.cpp rounding_test.cpp shapes_test.cpp tensor_group.cpp tensor_parallel_test.cpp
    vision_test.cpp zoo_test.cpp
  LIBRARIES Ingot::ingot ingot-core ingot-passes)
target_sources(conformance-tests PRIVATE
  along_test.cpp cancellation_test.cpp elementary_functions_test.cpp subnormals_test.cpp zero_weights_test.cpp)
target_sources(conformance-tests PRIVATE blocks_test.cpp context_parallel_test.cpp grouped_test.cpp)
ingot_use_mlir(conformance-tests)

# NVRTC takes a fifth of a second a kernel, so most of the suite is in the long tier there.
set(quick Matmul.* Grouped.TakesAll* Reduction.* Elements.Rounding* */causalDropout Seeds/*/2 Seeds/*/7
  AttentionRange.* *PublishedRange*/gpt_bf16 *PublishedRange*/llama_f16)
ingot_simulated_test(conformance conformance-tests ${quick})
set(arithmetic Cancellation.* ElementaryFunctions.* Subnormals.* ZeroWeights.*)
ingot_simulated_test(arithmetic conformance-tests ${arithmetic})
ingot_simulated_test(LongConformance conformance-tests -Long* ${quick} ${arithmetic})

ingot_simulated_test(LongGrouped conformance-tests LongGrouped.*)
ingot_simulated_test(LongAlong conformance-tests LongArgsort.* LongAlongAnAxis.*)
ingot_simulated_test(LongVision conformance-tests LongConvolution.* LongVision.* LongImages/*/?)
ingot_simulated_test(LongZoo conformance-tests Zoo/*Trains* LongZoo/*Interpreter*)

if(INGOT_HAS_MPI)
  target_sources(conformance-tests PRIVATE tensor_kernels_test.cpp zoo_ranks_test.cpp)
  target_link_libraries(conformance-tests PRIVATE test-launch)
endif()
if(INGOT_HAS_MPI AND INGOT_HAS_NCCL)
  ingot_simulated_test(LongTensorKernels conformance-tests LongTensorKernels.*)
  ingot_simulated_test(LongZooOnRanks conformance-tests LongZoo/*OnRanks.*)
endif()
