// RUN: ingot-opt %s --ingot-cut-stages | FileCheck %s

!x = tensor<64x64xf32>

module attributes {ingot.mesh = #ingot.mesh<pipeline = 2, data = 1, expert = 1, tensor = 1>,
    ingot.pipelining = #ingot.pipelining<chunks = 1, splits_backward = false>} {
  ingot.state parameter @v : !x
  ingot.state parameter @w : !x
  // CHECK: gradient @dv {ingot.home = 0
  ingot.state gradient @dv {step = "t", ingot.parameter = @v} : !x
  // CHECK: gradient @dw {ingot.home = 1
  ingot.state gradient @dw {step = "t", ingot.parameter = @w} : !x

  // Each chunk makes the mask for itself, and takes its own view of what it is handed.
  // CHECK-LABEL: @"$t/accumulate"
  // CHECK: %[[MASK:.*]] = ingot.exp %arg0
  // CHECK: %[[H:.*]] = ingot.matmul %arg0
  // CHECK: %[[GIVEN:.*]] = ingot.hand_over %[[H]] from 0 to 1
  // CHECK: ingot.matmul %[[GIVEN]]
  // CHECK: %[[DY:.*]] = ingot.mul %{{.*}}, %[[MASK]]
  // CHECK: %[[VIEW:.*]] = ingot.transpose %[[GIVEN]]
  // CHECK: ingot.matmul %[[VIEW]], %[[DY]]
  // CHECK: %[[DH:.*]] = ingot.matmul %[[DY]]
  // CHECK: %[[BACK:.*]] = ingot.hand_over %[[DH]] from 1 to 0 {ingot.backward}
  // CHECK: ingot.mul %[[BACK]], %[[MASK]]
  // CHECK-NOT: hand_over
  func.func @"$t/accumulate"(%x: !x, %first: tensor<i1>)
      attributes {ingot.entry = #ingot.entry<phase = accumulate, step = "t">} {
    %mask = ingot.exp %x : !x
    %v = ingot.read @v : !x
    %w = ingot.read @w : !x
    %h = ingot.matmul %x, %v : (!x, !x) -> !x
    %y = ingot.matmul %h, %w : (!x, !x) -> !x
    %dy = ingot.mul %y, %mask {ingot.backward} : !x
    %ht = ingot.transpose %h [1, 0] {ingot.backward} : !x -> !x
    %dw = ingot.matmul %ht, %dy {ingot.backward} : (!x, !x) -> !x
    ingot.accumulate @dw, %dw first %first {ingot.backward} : !x, tensor<i1>
    %dh = ingot.matmul %dy, %w {ingot.backward} : (!x, !x) -> !x
    %dv = ingot.mul %dh, %mask {ingot.backward} : !x
    %sum = ingot.matmul %dv, %v {ingot.backward} : (!x, !x) -> !x
    ingot.accumulate @dv, %sum first %first {ingot.backward} : !x, tensor<i1>
    return
  }
}
