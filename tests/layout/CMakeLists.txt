ingot_test(layout-tests
  SOURCES commands_test.cpp search_test.cpp ../tools/process.cpp ../tools/tool.cpp
  LIBRARIES Ingot::ingot nlohmann_json::nlohmann_json)
add_dependencies(layout-tests ingot ingot-run)
target_compile_definitions(layout-tests PRIVATE INGOT_TOOLS="$<TARGET_FILE_DIR:ingot>"
  INGOT_FAULTY_DISK="$<TARGET_FILE:faulty-disk>"
  $<$<BOOL:${INGOT_SANITIZE}>:INGOT_SANITIZE>)

if(INGOT_HAS_MPI)
  target_sources(layout-tests PRIVATE jobs_test.cpp)
  target_link_libraries(layout-tests PRIVATE test-launch)
endif()
if(INGOT_HAS_CUDA)
  target_sources(layout-tests PRIVATE clusters_test.cpp)
  add_dependencies(layout-tests simulated-driver simulated-cublaslt)
  target_compile_definitions(layout-tests PRIVATE
    INGOT_SIMULATED_GPU="$<TARGET_FILE_DIR:simulated-cublaslt>")
endif()
