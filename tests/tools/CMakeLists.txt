ingot_test(tool-tests
  SOURCES eval_test.cpp plan_test.cpp tool.cpp train_test.cpp usage_test.cpp
  LIBRARIES nlohmann_json::nlohmann_json)
add_dependencies(tool-tests ingot)
target_compile_definitions(tool-tests PRIVATE INGOT_TOOL="$<TARGET_FILE:ingot>")
