// RUN: ingot-opt %s --ingot-mark-residuals | FileCheck %s

!m = tensor<4x4xf32>

module attributes {ingot.options = {precision = bf16}} {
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
}
