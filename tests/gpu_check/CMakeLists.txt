# The two halves of scripts/gpu-check: one needs the compiler, and the other only the runtime.

add_library(gpu-check-observation OBJECT EXCLUDE_FROM_ALL observation.cpp)
target_link_libraries(gpu-check-observation PUBLIC
  Ingot::runtime ingot-private nlohmann_json::nlohmann_json)
# Nothing here is hot.
target_compile_options(gpu-check-observation PUBLIC -O0)

add_executable(gpu-check-pack cases.cpp pack.cpp)
target_link_libraries(gpu-check-pack PRIVATE gpu-check-observation Ingot::ingot)

add_executable(gpu-check-runner replace.cpp runner.cpp timing.cpp
  ${PROJECT_SOURCE_DIR}/tests/ranks/collective_case.cpp
  ${PROJECT_SOURCE_DIR}/tests/runtime/toy_builder.cpp)
target_link_libraries(gpu-check-runner PRIVATE gpu-check-observation ingot-cuda-headers)
