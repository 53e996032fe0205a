# Written in the public API, as the layers are.
add_library(ingot-importer STATIC)
ingot_sources(ingot-importer .)
target_include_directories(ingot-importer PUBLIC include)
target_link_libraries(ingot-importer PUBLIC ingot-frontend
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ingot-private)
ingot_precompile(ingot-importer <nlohmann/json.hpp>)
