find_package(CLI11 REQUIRED)

add_library(opinfo-interpreter OBJECT interpreted.cpp)
target_link_libraries(opinfo-interpreter PRIVATE Ingot::compiler ingot-private)
ingot_use_mlir(opinfo-interpreter)

add_executable(opinfo check.cpp compiled.cpp samples.cpp verdict.cpp)
set_target_properties(opinfo PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(opinfo PRIVATE -O0)
target_compile_definitions(opinfo PRIVATE INGOT_OPINFO_FOLDER="${INGOT_DEVELOPMENT_CACHE}/opinfo")
target_link_libraries(opinfo PRIVATE opinfo-interpreter Ingot::ingot ingot-private
  nlohmann_json::nlohmann_json CLI11::CLI11)

add_test(NAME OpInfo.TheManualListsEveryOp
  COMMAND opinfo --page ${PROJECT_SOURCE_DIR}/docs/pytorch-ops.md)
add_test(NAME LongOpInfo.Exports COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/prepare)
set_tests_properties(LongOpInfo.Exports PROPERTIES LABELS long TIMEOUT 3600 FIXTURES_SETUP opinfo)
add_test(NAME LongOpInfo.MatchesPyTorch COMMAND opinfo)
set_tests_properties(LongOpInfo.MatchesPyTorch PROPERTIES LABELS long FIXTURES_REQUIRED opinfo)
