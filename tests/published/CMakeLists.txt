# For scripts/check-models, which alone runs this folder's checks.
add_executable(published-step step.cpp)
target_link_libraries(published-step PRIVATE Ingot::ingot)
add_executable(published-greedy greedy.cpp)
target_link_libraries(published-greedy PRIVATE Ingot::ingot)
add_executable(published-chat-format chat_format.cpp)
target_link_libraries(published-chat-format PRIVATE Ingot::runtime nlohmann_json::nlohmann_json)
set_target_properties(published-step published-greedy published-chat-format PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
