target_sources(ingot-codegen PRIVATE attention.cpp tensors.cpp tiling.cpp)
ingot_embed(
  cached_operand.cu dropout.cu forward.cu fragment.cu key_gradient.cu key_walk.cu query_gradient.cu
  scalar_products.cu scores.cu squares.cu staged_operand.cu statistics.cu tensor_products.cu tile.cu
  warpgroup_products.cu)
