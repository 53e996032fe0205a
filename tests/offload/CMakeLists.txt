if(NOT INGOT_HAS_CUDA)
  return()
endif()

ingot_test(offload-tests
  SOURCES overlap_test.cpp plan_test.cpp training_test.cpp
  LIBRARIES Ingot::ingot simulated-driver simulated-cublaslt)
# The runtime's dlopen then finds the stand-ins already loaded, whatever the machine has.
target_link_options(offload-tests PRIVATE LINKER:--no-as-needed)

if(TARGET test-launch AND TARGET simulated-nccl)
  target_sources(offload-tests PRIVATE ranks_test.cpp)
  target_link_libraries(offload-tests PRIVATE test-launch simulated-nccl)
endif()
