# What `ingot` and `ingot-run` share. It needs only the runtime.

find_package(CLI11 REQUIRED)

add_library(ingot-cli STATIC
  command_line.cpp
  data.cpp
  exit_status.cpp
  faults.cpp
  flag.cpp
  model_metadata.cpp
  output_file.cpp
  printable.cpp
  profiling.cpp
  progress.cpp
  records.cpp
  results.cpp
  run.cpp
  run_flags.cpp
  run_folder.cpp
  signals.cpp
  text.cpp)
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_DEFINITIONS INGOT_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, and CLI11 takes three times as long to compile with optimisation.
target_compile_options(ingot-cli PUBLIC -O0)
target_link_libraries(ingot-cli PUBLIC Ingot::runtime ingot-private PRIVATE CLI11::CLI11)
ingot_precompile(ingot-cli)
