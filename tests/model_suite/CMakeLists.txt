find_package(CLI11 REQUIRED)

add_executable(model-suite check.cpp verdict.cpp)
set_target_properties(model-suite PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(model-suite PRIVATE -O0)
target_link_libraries(model-suite PRIVATE Ingot::ingot ingot-private nlohmann_json::nlohmann_json
  CLI11::CLI11)

add_test(NAME LongModelSuite.Exports COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run prepare.py)
set_tests_properties(LongModelSuite.Exports PROPERTIES LABELS long TIMEOUT 3600
  FIXTURES_SETUP model-suite)
foreach(form plain decomposed)
  foreach(precision f32 bf16)
    set(name LongModelSuite.MatchesPyTorch/${form}_${precision})
    add_test(NAME ${name} COMMAND model-suite --form ${form} --precision ${precision})
    set_tests_properties(${name} PROPERTIES LABELS long FIXTURES_REQUIRED model-suite)
  endforeach()
endforeach()

if(TARGET ingot-python)
  add_test(NAME LongModelSuite.FineTunesPublishedModels
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run fine_tuning.py)
  set_tests_properties(LongModelSuite.FineTunesPublishedModels PROPERTIES LABELS long TIMEOUT 3600
    FIXTURES_REQUIRED model-suite ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()
