# For scripts/check-models, which alone runs this folder's checks.
add_executable(published-step step.cpp)
target_link_libraries(published-step PRIVATE Ingot::ingot)
set_target_properties(published-step PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
