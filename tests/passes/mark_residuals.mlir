// RUN: ingot-opt %s --ingot-mark-residuals | FileCheck %s

!m = tensor<4x4xf32>

module attributes {ingot.options = #ingot.options<precision = bf16, frozen = none, fp32_residuals = false,
    loss_scaling = false, fusion = true, buffer_reuse = true, device = cpu>} {
  ingot.state parameter @tied : !m

  // CHECK-LABEL: @sums
  func.func @sums(%x: !m, %w: !m) -> (!m, !m, !m) {
    %h = ingot.tanh %x : !m
    %branch = ingot.matmul %h, %w : (!m, !m) -> !m
    // CHECK: %[[SUM:.*]] = ingot.add
    // CHECK-NEXT: %[[RESIDUAL:.*]] = ingot.boundary %[[SUM]]
    %residual = ingot.add %branch, %x : !m
    // CHECK-NOT: ingot.boundary
    %arithmetic = ingot.add %x, %h : !m
    %island = ingot.add %x, %branch {ingot.fp32} : !m
    // CHECK: return %[[RESIDUAL]]
    return %residual, %arithmetic, %island : !m, !m, !m
  }

  // Each term is used before the matmul and added after it.
  // CHECK-LABEL: @shared_terms
  // CHECK-NOT: ingot.boundary
  func.func @shared_terms(%x: !m, %w: !m, %mask: !m, %row: tensor<1x4xf32>) -> (!m, !m, !m, !m) {
    %epsilon = ingot.constant dense<1.0e-5> : !m
    %tied = ingot.read @tied : !m
    %rows = ingot.broadcast %row : tensor<1x4xf32> -> !m
    %repeated = ingot.mul %rows, %epsilon : !m
    %0 = ingot.mul %x, %tied : !m
    %1 = ingot.mul %0, %repeated : !m
    %2 = ingot.add %1, %mask : !m
    %y = ingot.matmul %2, %w : (!m, !m) -> !m
    %a = ingot.add %y, %epsilon : !m
    %b = ingot.add %y, %tied : !m
    %c = ingot.add %y, %repeated : !m
    %d = ingot.add %y, %mask : !m
    return %a, %b, %c, %d : !m, !m, !m, !m
  }

  // CHECK-LABEL: @reshaped_stream
  // CHECK: ingot.add
  // CHECK-NEXT: ingot.boundary
  func.func @reshaped_stream(%rows: !m, %w: !m) -> tensor<2x2x4xf32> {
    %x = ingot.reshape %rows : !m -> tensor<2x2x4xf32>
    %product = ingot.matmul %rows, %w : (!m, !m) -> !m
    %branch = ingot.reshape %product : !m -> tensor<2x2x4xf32>
    %y = ingot.add %x, %branch : tensor<2x2x4xf32>
    return %y : tensor<2x2x4xf32>
  }

  // CHECK-LABEL: @branch_that_adds_positions
  // CHECK: ingot.matmul
  // CHECK-NEXT: ingot.add
  // CHECK-NEXT: ingot.boundary
  func.func @branch_that_adds_positions(%x: !m, %w: !m) -> !m {
    %positions = ingot.read @tied : !m
    %h = ingot.add %x, %positions : !m
    %branch = ingot.matmul %h, %w : (!m, !m) -> !m
    %y = ingot.add %x, %branch : !m
    return %y : !m
  }
}
