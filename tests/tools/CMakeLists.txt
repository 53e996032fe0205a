ingot_test(tool-tests
  SOURCES adapters_test.cpp checkpoint_test.cpp compile_test.cpp data_test.cpp debug_test.cpp eval_test.cpp
    plan_test.cpp pretrained_test.cpp process.cpp profile_test.cpp scale_test.cpp
    special_tokens_test.cpp text_test.cpp tool.cpp trace.cpp
    train_test.cpp usage_test.cpp weights_test.cpp zoo_test.cpp
  LIBRARIES Ingot::ingot nlohmann_json::nlohmann_json)
target_sources(tool-tests PRIVATE environment_test.cpp epochs_test.cpp fp8_test.cpp optimizer_test.cpp released_test.cpp)
target_sources(tool-tests PRIVATE chat_test.cpp defaults_test.cpp estimate_test.cpp)
target_sources(tool-tests PRIVATE habits_test.cpp keeping_test.cpp library_test.cpp outputs_test.cpp settings_test.cpp)
add_library(faulty-disk MODULE faulty_disk.cpp)
add_dependencies(tool-tests faulty-disk ingot ingot-opt ingot-run)
target_compile_definitions(tool-tests PRIVATE INGOT_TOOLS="$<TARGET_FILE_DIR:ingot>"
  INGOT_FAULTY_DISK="$<TARGET_FILE:faulty-disk>"
  $<$<BOOL:${INGOT_SANITIZE}>:INGOT_SANITIZE>)

add_test(NAME LongTensorBoard.ReadsTheEventFiles
  COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/tensorboard_check.py $<TARGET_FILE:ingot>)
set_tests_properties(LongTensorBoard.ReadsTheEventFiles PROPERTIES LABELS long)

if(INGOT_HAS_MPI)
  target_sources(tool-tests PRIVATE ranks_test.cpp sharding_test.cpp)
  target_link_libraries(tool-tests PRIVATE test-launch)
  set_property(SOURCE fp8_test.cpp PROPERTY COMPILE_DEFINITIONS INGOT_TEST_RANKS)
  add_library(another-mpi MODULE another_mpi.cpp)
  add_dependencies(tool-tests another-mpi)
  set_property(SOURCE ranks_test.cpp PROPERTY COMPILE_DEFINITIONS
    INGOT_ANOTHER_MPI="$<TARGET_FILE:another-mpi>")
endif()

if(INGOT_HAS_CUDA)
  target_sources(tool-tests PRIVATE cuda_test.cpp)
  add_dependencies(tool-tests simulated-cublaslt)
  target_compile_definitions(tool-tests PRIVATE
    INGOT_SIMULATED_GPU="$<TARGET_FILE_DIR:simulated-cublaslt>")

  add_test(NAME LongGpuCheck.RehearsesOnTheSimulatedGpu
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/gpu-check --rehearse --build ${PROJECT_BINARY_DIR})
  add_test(NAME LongGpuCheck.FailsWhenATimedKernelIsWrong COMMAND
    ${PROJECT_SOURCE_DIR}/tests/gpu_check/wrong_kernel.sh ${PROJECT_BINARY_DIR} ${INGOT_CUDA_LIBRARIES})
  set_tests_properties(LongGpuCheck.RehearsesOnTheSimulatedGpu
    LongGpuCheck.FailsWhenATimedKernelIsWrong PROPERTIES LABELS long)
  if(INGOT_HAS_CUDNN)
    add_test(NAME LongGpuCheck.RehearsesFp8AndCudnnOnHopper COMMAND ${PROJECT_SOURCE_DIR}/scripts/gpu-check
      --rehearse --arch sm_90a --build ${PROJECT_BINARY_DIR} hopper-report.md)
    set_tests_properties(LongGpuCheck.RehearsesFp8AndCudnnOnHopper PROPERTIES
      LABELS long FAIL_REGULAR_EXPRESSION "cudnn: skipped")
  endif()
endif()
