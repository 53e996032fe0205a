add_library(simulated-cublaslt SHARED descriptors.cpp library.cpp problem.cpp product.cpp)
set_target_properties(simulated-cublaslt PROPERTIES
  OUTPUT_NAME cublasLt SOVERSION 13 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulated-gpu)
set_source_files_properties(product.cpp PROPERTIES COMPILE_OPTIONS -O2)
target_link_libraries(simulated-cublaslt PUBLIC simulated-driver PRIVATE ingot-private)

ingot_test(simulated-cublaslt-tests SOURCES library_test.cpp LIBRARIES simulated-cublaslt)
