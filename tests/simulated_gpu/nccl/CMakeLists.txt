add_library(simulated-nccl SHARED communicator.cpp library.cpp messages.cpp operation.cpp)
set_target_properties(simulated-nccl PROPERTIES
  OUTPUT_NAME nccl SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulated-gpu)
target_compile_options(simulated-nccl PRIVATE -O0)
target_link_libraries(simulated-nccl PUBLIC simulated-driver PRIVATE ingot-private)
