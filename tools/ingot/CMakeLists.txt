find_package(CLI11 REQUIRED)

add_executable(ingot
  command_line.cpp
  eval.cpp
  flag.cpp
  main.cpp
  model.cpp
  plan.cpp
  progress.cpp
  run.cpp
  sampling.cpp
  train.cpp
  unavailable.cpp)
target_compile_definitions(ingot PRIVATE INGOT_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, and CLI11 takes three times as long to compile with optimisation.
target_compile_options(ingot PRIVATE -O0)
target_link_libraries(ingot PRIVATE Ingot::ingot ingot-private CLI11::CLI11)
