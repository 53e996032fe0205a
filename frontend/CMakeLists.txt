add_library(ingot-frontend STATIC)
add_library(Ingot::ingot ALIAS ingot-frontend)
target_include_directories(ingot-frontend PUBLIC include)
target_link_libraries(ingot-frontend PUBLIC ingot-runtime PRIVATE ingot-core ingot-private)
ingot_precompile(ingot-frontend)

# The layers and the models are written in the public API and never see MLIR.
add_subdirectory(library)
add_subdirectory(models)

add_library(ingot-core STATIC
  core/attention.cpp core/build_id.cpp core/cache.cpp
  core/compile.cpp core/contraction.cpp core/elementwise.cpp core/experts.cpp core/export.cpp
  core/graph.cpp core/op_site.cpp core/regions.cpp core/scope.cpp core/shape.cpp core/sharding.cpp
  core/convolution.cpp core/resampling.cpp core/spatial.cpp
  core/parallel.cpp core/step.cpp)
target_include_directories(ingot-core PUBLIC include)
target_link_libraries(ingot-core PRIVATE ingot-codegen ingot-runtime)
ingot_use_mlir(ingot-core)
