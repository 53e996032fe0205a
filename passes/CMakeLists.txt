add_library(ingot-passes STATIC
  autodiff.cpp check_indices.cpp count_targets.cpp expand_loss.cpp form_fma.cpp fusion.cpp
  fusion/groups.cpp fusion/roots.cpp guard_update.cpp loss_scaling.cpp mark_residuals.cpp
  memory_plan.cpp merge_loss.cpp ordering.cpp pipeline.cpp precision.cpp recognize_loss.cpp
  recompute.cpp schedule.cpp simplify.cpp split_reductions.cpp
  debug/interpreted_run.cpp debug/layer_graph.cpp debug/sample_run.cpp debug/wrong_pass.cpp
  debug/wrong_residual.cpp debug/wrong_rounding.cpp
  fp32_regions.cpp
  batching.cpp block_order.cpp device_traits.cpp overlap.cpp packing.cpp
  data_parallel.cpp data_parallel/shards.cpp data_parallel/terms.cpp data_parallel/update.cpp
  data_parallel/weights.cpp
  offload.cpp offload/report.cpp offload/sides.cpp offload/timing.cpp offload_activations.cpp
  choose_plan.cpp defer_tied_gradient.cpp recompute_regions.cpp rerun.cpp plan/plan.cpp
  plan/recompute_ladder.cpp plan/recompute_levels.cpp plan/search.cpp plan/time_model.cpp
  plan/gather_ladder.cpp plan/offload_ladder.cpp plan/value_graph.cpp
  frozen_weights.cpp weight_copies.cpp plan/copy_ladder.cpp
  expand_convolution.cpp convolution/phases.cpp convolution/winograd.cpp
  expert_parallel.cpp experts/placement.cpp
  tensor_parallel.cpp tensor_parallel/local_ops.cpp tensor_parallel/parts.cpp
  tensor_parallel/placement.cpp tensor_parallel/propagation.cpp tensor_parallel/rewriter.cpp
  tensor_parallel/schemes.cpp tensor_parallel/states.cpp)
target_link_libraries(ingot-passes PUBLIC ingot-ir)
ingot_use_mlir(ingot-passes)
