add_library(simulated-cudnn SHARED descriptors.cpp evaluation.cpp graph.cpp library.cpp)
set_target_properties(simulated-cudnn PROPERTIES
  OUTPUT_NAME cudnn SOVERSION 9 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulated-gpu)
target_compile_options(simulated-cudnn PRIVATE -O0)
set_source_files_properties(evaluation.cpp PROPERTIES COMPILE_OPTIONS -O2)
target_link_libraries(simulated-cudnn PUBLIC simulated-driver PRIVATE ingot-private)
# Whatever runs on the simulated GPU must find this, and not the machine's own cuDNN.
add_dependencies(simulated-cublaslt simulated-cudnn)
