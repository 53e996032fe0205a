add_executable(ingot)
ingot_sources(ingot .)
target_link_libraries(ingot PRIVATE Ingot::ingot ingot-cli)
ingot_precompile(ingot)
