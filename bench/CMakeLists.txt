# Ingot's side of bench/suite.py.
add_executable(ingot-suite)
ingot_sources(ingot-suite suite)
target_include_directories(ingot-suite PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(ingot-suite PRIVATE Ingot::ingot)
set_target_properties(ingot-suite PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Ingot's side of bench/decoding.py.
add_executable(bench-decoding decoding.cpp)
target_link_libraries(bench-decoding PRIVATE Ingot::ingot)
set_target_properties(bench-decoding PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
