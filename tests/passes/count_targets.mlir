// RUN: ingot-opt %s --ingot-count-targets | FileCheck %s

!s = tensor<f32>

module {
  // CHECK-LABEL: func @"$t/accumulate"
  // CHECK-NOT: ingot.abs
  // CHECK-DAG: ingot.read @"$t/report/count/0"
  // CHECK-DAG: ingot.read @"$micro_batches"
  // CHECK: ingot.div %arg0
  func.func @"$t/accumulate"(%total: !s {ingot.name = "x"}, %mask: !s {ingot.name = "mask"}) -> !s
      attributes {ingot.entry = #ingot.entry<phase = accumulate, step = "t">} {
    %count = ingot.abs %mask : !s
    %loss = ingot.step_mean %total, %count : !s
    return %loss : !s
  }

  // CHECK-LABEL: func @"$t/evaluate"
  // CHECK-SAME: {ingot.name = "count"}
  // CHECK: %[[LOSS:.*]] = ingot.div %arg0
  // CHECK: return %[[LOSS]], %arg1
  func.func @"$t/evaluate"(%total: !s, %count: !s) -> !s
      attributes {ingot.entry = #ingot.entry<phase = evaluate, step = "t">} {
    %loss = ingot.step_mean %total, %count : !s
    return %loss : !s
  }

  // The count needs only the input that it depends on.
  // CHECK-LABEL: func @"$t/count"(%arg0: tensor<f32> {ingot.name = "mask"})
  // CHECK: ingot.abs %arg0
  // CHECK: ingot.accumulate @"$t/report/count/0"
}
