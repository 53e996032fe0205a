// RUN: ingot-opt %s --ingot-precision | FileCheck %s

!m = tensor<4x4xf32>

module attributes {ingot.options = #ingot.options<precision = f16, frozen = none, fp32_residuals = false,
    loss_scaling = false, fusion = true, buffer_reuse = true, device = cpu>} {
  ingot.state parameter @w : !m
  ingot.state parameter @island {fp32} : !m
  ingot.state gradient @g {step = "t", ingot.parameter = @w} : !m

  // Other arithmetic reads an operand as it was.
  // CHECK-LABEL: @contraction
  // CHECK: %[[W:.*]] = ingot.cast {{.*}} -> tensor<4x4xf16>
  // CHECK: %[[WIDE:.*]] = ingot.tanh
  // CHECK-NEXT: %[[H:.*]] = ingot.cast {{.*}} -> tensor<4x4xf16>
  // CHECK-NEXT: %[[Y:.*]] = ingot.matmul %[[H]], %[[W]] {{.*}} -> tensor<4x4xf16>
  // CHECK-NEXT: %[[WIDE_Y:.*]] = ingot.cast %[[Y]]
  // CHECK-NEXT: ingot.mul %[[WIDE_Y]], %[[WIDE]] : tensor<4x4xf32>
  func.func @contraction(%x: !m) -> !m {
    %w = ingot.read @w : !m
    %h = ingot.tanh %x : !m
    %y = ingot.matmul %h, %w : (!m, !m) -> !m
    %r = ingot.mul %y, %h : !m
    return %r : !m
  }

  // The backward pass keeps one copy of a value that is only an operand, and a bias's gradient sums
  // what the products read.
  // CHECK-LABEL: @only_an_operand
  // CHECK-NEXT: ingot.tanh
  // CHECK-NEXT: %[[H:.*]] = ingot.cast {{.*}} -> tensor<4x4xf16>
  // CHECK-NEXT: %[[WIDE:.*]] = ingot.cast %[[H]]
  // CHECK: ingot.mul %[[WIDE]], %arg1
  // CHECK-NEXT: %[[G:.*]] = ingot.cast {{.*}} -> tensor<4x4xf16>
  // CHECK-NEXT: %[[WIDE_G:.*]] = ingot.cast %[[G]]
  // CHECK: ingot.reduce sum %[[WIDE_G]]
  func.func @only_an_operand(%x: !m, %dy: !m) -> (!m, !m, tensor<1x4xf32>) {
    %h = ingot.tanh %x : !m
    %y = ingot.matmul %h, %h : (!m, !m) -> !m
    %g = ingot.mul %h, %dy {ingot.backward} : !m
    %dx = ingot.matmul %g, %g {ingot.backward} : (!m, !m) -> !m
    %db = ingot.reduce sum %g [0] {ingot.backward} : !m -> tensor<1x4xf32>
    return %y, %dx, %db : !m, !m, tensor<1x4xf32>
  }

  // CHECK-LABEL: @island_and_boundary
  // CHECK-NEXT: %[[W:.*]] = ingot.read
  // CHECK-NEXT: %[[Y:.*]] = ingot.matmul %arg0, %[[W]] {{.*}} -> tensor<4x4xf32>
  // CHECK-NEXT: ingot.cast %[[Y]] {{.*}} -> tensor<4x4xf16>
  // CHECK-NOT: ingot.boundary
  func.func @island_and_boundary(%x: !m) -> !m {
    %w = ingot.read @island : !m
    %y = ingot.matmul %x, %w {ingot.fp32} : (!m, !m) -> !m
    %r = ingot.boundary %y : !m
    return %r : !m
  }

  // CHECK-LABEL: @weight_gradient
  // CHECK: ingot.matmul {{.*}} (tensor<4x4xf16>, tensor<4x4xf16>) -> tensor<4x4xf32>
  func.func @weight_gradient(%x: !m, %dy: !m) {
    %dw = ingot.matmul %dy, %x {ingot.backward} : (!m, !m) -> !m
    ingot.write @g, %dw : !m
    return
  }

  // CHECK-LABEL: @broadcast_weight_gradient
  // CHECK: ingot.matmul {{.*}} -> tensor<2x4x4xf32>
  func.func @broadcast_weight_gradient(%x: tensor<2x4x4xf32>) {
    %each = ingot.matmul %x, %x {ingot.backward} : (tensor<2x4x4xf32>, tensor<2x4x4xf32>) -> tensor<2x4x4xf32>
    %sum = ingot.reduce sum %each [0] {ingot.backward} : tensor<2x4x4xf32> -> tensor<1x4x4xf32>
    %dw = ingot.reshape %sum {ingot.backward} : tensor<1x4x4xf32> -> !m
    ingot.write @g, %dw : !m
    return
  }

  // CHECK-LABEL: @lookup
  // CHECK-NEXT: %[[W:.*]] = ingot.read
  // CHECK-NEXT: %[[ROWS:.*]] = ingot.gather %[[W]]
  // CHECK-NEXT: ingot.cast %[[ROWS]] {{.*}} -> tensor<2x4xf16>
  func.func @lookup(%ids: tensor<2xi32>) -> tensor<2x4xf32> {
    %w = ingot.read @w : !m
    %r = ingot.gather %w, %ids : (!m, tensor<2xi32>) -> tensor<2x4xf32>
    return %r : tensor<2x4xf32>
  }
}
