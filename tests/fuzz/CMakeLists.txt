add_library(fuzz-archives STATIC archives.cpp)
target_link_libraries(fuzz-archives PUBLIC ingot-private nlohmann_json::nlohmann_json ${INGOT_ZIP})

add_library(fuzz-targets OBJECT targets.cpp)
target_link_libraries(fuzz-targets PUBLIC Ingot::runtime fuzz-archives)
target_compile_options(fuzz-targets PRIVATE -O0)
if(INGOT_HAS_PARQUET)
  target_compile_definitions(fuzz-targets PRIVATE INGOT_HAS_PARQUET)
  target_link_libraries(fuzz-targets PUBLIC Ingot::parquet)
endif()

ingot_test(parser-tests SOURCES seeds_test.cpp LIBRARIES fuzz-targets)

# Every build compiles it; the preset "fuzz" links it.
add_library(fuzzer-entry OBJECT fuzzer.cpp)
target_link_libraries(fuzzer-entry PRIVATE fuzz-targets)
add_executable(fuzzer EXCLUDE_FROM_ALL)
target_link_libraries(fuzzer PRIVATE fuzzer-entry fuzz-targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

# The same for the targets that need the compiler.
add_library(import-fuzz-targets OBJECT import_targets.cpp)
target_link_libraries(import-fuzz-targets PUBLIC Ingot::ingot fuzz-archives)
target_compile_options(import-fuzz-targets PRIVATE -O0)
add_executable(import-fuzzer EXCLUDE_FROM_ALL $<TARGET_OBJECTS:fuzzer-entry>)
target_link_libraries(import-fuzzer PRIVATE import-fuzz-targets)
target_link_options(import-fuzzer PRIVATE -fsanitize=fuzzer)
