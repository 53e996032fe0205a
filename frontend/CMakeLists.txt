add_library(ingot-core STATIC)
ingot_sources(ingot-core graph ops layout driver debug)
target_include_directories(ingot-core PUBLIC include PRIVATE compiler)
target_link_libraries(ingot-core PRIVATE ingot-codegen ingot-training)
ingot_use_mlir(ingot-core)

# The layers are written in the public API and never see MLIR.
add_library(ingot-frontend STATIC)
ingot_sources(ingot-frontend library)
target_include_directories(ingot-frontend PUBLIC include)
target_link_libraries(ingot-frontend PUBLIC ingot-training PRIVATE ingot-core ingot-private)
ingot_precompile(ingot-frontend)
# Programs hold the source lines of their ops, and should not depend on where Ingot was built.
target_compile_options(ingot-frontend PRIVATE -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)

# For those who write passes of their own, and so see the dialect and MLIR.
add_library(ingot-compiler INTERFACE)
add_library(Ingot::compiler ALIAS ingot-compiler)
target_include_directories(ingot-compiler INTERFACE compiler)
target_link_libraries(ingot-compiler INTERFACE Ingot::ingot ingot-ir)
