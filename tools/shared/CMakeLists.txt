# What `ingot` and `ingot-run` share. It needs only the runtime.

find_package(CLI11 REQUIRED)
# Its headers alone, so that the tools need no further library to run.
find_path(INGOT_TOML_INCLUDE toml++/toml.h REQUIRED)

add_library(ingot-cli STATIC)
ingot_sources(ingot-cli .)
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_DEFINITIONS INGOT_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, and CLI11 takes three times as long to compile with optimisation.
target_compile_options(ingot-cli PUBLIC -O0)
target_link_libraries(ingot-cli PUBLIC Ingot::runtime ingot-private nlohmann_json::nlohmann_json
  PRIVATE CLI11::CLI11)
# The flags are bound to plain structs of the compiler's public headers, and call nothing there.
target_include_directories(ingot-cli PUBLIC
  ${PROJECT_SOURCE_DIR}/models/include ${PROJECT_SOURCE_DIR}/frontend/include)
target_include_directories(ingot-cli SYSTEM PRIVATE ${INGOT_TOML_INCLUDE})
ingot_precompile(ingot-cli)
