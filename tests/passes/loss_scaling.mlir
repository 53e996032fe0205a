// RUN: ingot-opt %s --ingot-guard-update --ingot-loss-scaling --split-input-file | FileCheck %s

// CHECK-LABEL: module @dynamic
// CHECK-DAG: fill = 6.553600e+04 : f64, key = "loss_scale"
// CHECK-DAG: fill = 2.000000e+03 : f64, key = "scale_interval"
// CHECK: ingot.write @"$t/hyperparameter/loss_scale"
module @dynamic attributes {ingot.options = #ingot.options<precision = f32, frozen = none, fp32_residuals = false,
    loss_scaling = true, fusion = true, buffer_reuse = true, device = cpu>} {
  func.func @"$t/apply"()
      attributes {ingot.entry = #ingot.entry<phase = apply, step = "t">} { return }
}

// -----
// CHECK-LABEL: module @unscaled
// CHECK-NOT: hyperparameter/loss_scale
module @unscaled {
  func.func @"$t/apply"()
      attributes {ingot.entry = #ingot.entry<phase = apply, step = "t">} { return }
}
