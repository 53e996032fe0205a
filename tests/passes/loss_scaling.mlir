// RUN: ingot-opt %s --ingot-guard-update --ingot-loss-scaling --split-input-file | FileCheck %s

// CHECK-LABEL: module @dynamic
// CHECK-DAG: fill = 6.553600e+04 : f64, key = "loss_scale"
// CHECK-DAG: fill = 2.000000e+03 : f64, key = "scale_interval"
// CHECK: ingot.write @"$t/hyperparameter/loss_scale"
module @dynamic attributes {ingot.steps = [{name = "t"}], ingot.options = {loss_scaling = true}} {
  func.func @"$t/apply"() { return }
}

// -----
// CHECK-LABEL: module @unscaled
// CHECK-NOT: hyperparameter/loss_scale
module @unscaled attributes {ingot.steps = [{name = "t"}]} {
  func.func @"$t/apply"() { return }
}
