add_library(ingot-frontend STATIC)
add_library(Ingot::ingot ALIAS ingot-frontend)
target_include_directories(ingot-frontend PUBLIC include)
target_link_libraries(ingot-frontend PUBLIC ingot-runtime PRIVATE ingot-core ingot-private)
ingot_precompile(ingot-frontend)
# Programs hold the source lines of their ops, and should not depend on where Ingot was built.
target_compile_options(ingot-frontend PRIVATE -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)

# The layers and the models are written in the public API and never see MLIR.
add_subdirectory(library)
add_subdirectory(models)

add_library(ingot-core STATIC
  core/attention.cpp core/build_id.cpp core/cache.cpp core/compile.cpp core/compile_module.cpp
  core/contraction.cpp core/convolution.cpp core/elementwise.cpp core/experts.cpp core/export.cpp
  core/graph.cpp core/op_site.cpp core/parallel.cpp core/regions.cpp core/resampling.cpp
  core/scope.cpp core/shape.cpp core/sharding.cpp core/spatial.cpp core/step.cpp
  debug/blame.cpp debug/cure.cpp debug/device_values.cpp debug/doctor.cpp debug/stepper.cpp
  debug/wrong_kernel.cpp)
target_include_directories(ingot-core PUBLIC include PRIVATE compiler)
target_link_libraries(ingot-core PRIVATE ingot-codegen ingot-runtime)
ingot_use_mlir(ingot-core)

# For those who write passes of their own, and so see the dialect and MLIR.
add_library(ingot-compiler INTERFACE)
add_library(Ingot::compiler ALIAS ingot-compiler)
target_include_directories(ingot-compiler INTERFACE compiler)
target_link_libraries(ingot-compiler INTERFACE ingot-frontend ingot-ir)
