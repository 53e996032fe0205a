add_library(ingot-codegen STATIC
  kernel/emitter.cpp kernel/kernel.cpp kernel/scalar_ops.cpp
  cpu/attention.cpp cpu/attention_backward.cpp cpu/attention_forward.cpp cpu/backend.cpp
  cpu/bf16.cpp cpu/column_reduction.cpp cpu/evaluator.cpp cpu/indexing.cpp cpu/kernel_builder.cpp
  cpu/library.cpp cpu/lookahead.cpp cpu/loops.cpp cpu/lowering.cpp cpu/matmul.cpp
  cpu/matmul_left.cpp cpu/matmul_tiling.cpp cpu/packing.cpp cpu/prefetch.cpp
  cpu/row_reduction.cpp cpu/streaming.cpp cpu/subroutines.cpp cpu/target.cpp cpu/tile_product.cpp cpu/vector_math.cpp
  cpu/workload.cpp
  addresses.cpp layer_table.cpp occupancy.cpp overhead.cpp program_writer.cpp sharding_writer.cpp
  stream_order.cpp work_table.cpp)
add_dependencies(ingot-codegen ingot-format)
target_link_libraries(ingot-codegen PUBLIC ingot-passes PRIVATE ingot-runtime)
ingot_use_mlir(ingot-codegen)
set_source_files_properties(cpu/library.cpp PROPERTIES COMPILE_DEFINITIONS INGOT_LLD="${INGOT_LLD}")
add_subdirectory(cuda)
