# Tests that run as jobs of several processes; launch.h says how.
if(NOT INGOT_HAS_MPI)
  return()
endif()

add_library(test-launch STATIC launch.cpp)
target_compile_options(test-launch PRIVATE -O0)
target_link_libraries(test-launch PRIVATE ingot-private GTest::gtest)

ingot_test(ranks-tests
  SOURCES
    ../runtime/heap_counter.cpp
    ../runtime/toy_builder.cpp
    ../runtime/toy_program.cpp
    checkpoint_test.cpp
    collective_case.cpp
    collectives_test.cpp
    context_parallel_test.cpp
    tensor_parallel_test.cpp
    data_parallel_test.cpp
    experts_test.cpp
    functions_test.cpp
    ordered_route_test.cpp
    trainer_test.cpp
    weights_test.cpp
  LIBRARIES Ingot::ingot test-launch)
add_dependencies(ranks-tests toy-kernels)
target_compile_definitions(ranks-tests PRIVATE INGOT_TOY_KERNELS="$<TARGET_FILE:toy-kernels>")

if(INGOT_HAS_NCCL)
  ingot_simulated_test(LongCheckpoints ranks-tests
    ShardedCheckpoints.FromFourRanks* LongShardedCheckpoints.PassThrough*)
  ingot_simulated_test(Collectives ranks-tests Collectives.* Partitions.Users* *LeavesNoTrace)
  ingot_simulated_test(ContextRanks ranks-tests ContextRanks.Attention*)
  ingot_simulated_test(LongContextRanks ranks-tests LongContextRanks.*)
  ingot_simulated_test(LongAllAxes ranks-tests LongAllAxes.*)
  ingot_simulated_test(LongNodes ranks-tests LongNodes.* *NegativeZeros*)
  ingot_simulated_test(TensorRanks ranks-tests TensorRanks.Attention*)
  ingot_simulated_test(LongExpertRanks ranks-tests ExpertRanks.* LongExpertRanks.AResidual*
    LongExpertRanks.Zero*)
  ingot_simulated_test(LongTensorRanks ranks-tests LongTensorRanks.ALayer*)
  ingot_simulated_test(LongFunctionRanks ranks-tests *FunctionRanks.*)
  ingot_simulated_test(LongShardedWeights ranks-tests *ShardedWeights.*)

  ingot_test(simulated-nccl-tests
    SOURCES ../runtime/toy_builder.cpp nccl_test.cpp
    LIBRARIES Ingot::runtime simulated-nccl test-launch)

  ingot_test(simulated-admission-tests
    SOURCES admission_test.cpp
    LIBRARIES Ingot::ingot simulated-cublaslt simulated-nccl test-launch)
  # The runtime's dlopen then finds the stand-ins already loaded, whatever the machine has.
  target_link_options(simulated-admission-tests PRIVATE LINKER:--no-as-needed)
endif()
