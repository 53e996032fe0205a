add_library(ingot-passes STATIC)
ingot_sources(ingot-passes .)
target_link_libraries(ingot-passes PUBLIC ingot-ir)
ingot_use_mlir(ingot-passes)
