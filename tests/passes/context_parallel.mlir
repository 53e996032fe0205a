// RUN: ingot-opt %s --split-input-file --verify-diagnostics --ingot-context-parallel | FileCheck %s

// The product runs on half the rows, and attention on half the heads. Its three operands share one
// swap, and a rank adds its own rows' share to the weight's gradient.
// CHECK-LABEL: @layer
// CHECK: ingot.matmul {{.*}} -> tensor<4x16xf32>
// CHECK: ingot.all_to_all {{.*}} over context
// CHECK-NOT: over context
// CHECK: ingot.attention {{.*}} -> (tensor<1x8x1x8xf32>
// CHECK: ingot.all_to_all {{.*}} over context
// CHECK-NOT: over context
// CHECK: %[[SHARE:.*]] = ingot.matmul {{.*}} : (tensor<16x4xf32>, tensor<4x16xf32>) -> tensor<16x16xf32>
// CHECK-NOT: over context
// CHECK: ingot.accumulate @g, %[[SHARE]]
// CHECK: %[[SUM:.*]] = ingot.reduce sum
// CHECK: ingot.all_reduce sum %[[SUM]] over context
module attributes {ingot.mesh = #ingot.mesh<data = 1, expert = 1, context_ranks = 2, tensor = 1>} {
  ingot.state parameter @w : tensor<16x16xf32>
  ingot.state gradient @g {ingot.parameter = @w} : tensor<16x16xf32>
  func.func @layer(%x: tensor<8x16xf32>, %first: tensor<i1>) -> tensor<1x1xf32> {
    %w = ingot.read @w : tensor<16x16xf32>
    %h = ingot.matmul %x, %w : (tensor<8x16xf32>, tensor<16x16xf32>) -> tensor<8x16xf32>
    %q = ingot.reshape %h : tensor<8x16xf32> -> tensor<1x8x2x8xf32>
    %y, %lse, %maximum = ingot.attention %q, %q, %q {scale = 1.0 : f32, causal = true, dropout = 0.0 : f32} : (tensor<1x8x2x8xf32>, tensor<1x8x2x8xf32>, tensor<1x8x2x8xf32>) -> (tensor<1x8x2x8xf32>, tensor<1x2x8xf32>, tensor<1x2x8xf32>)
    %rows = ingot.reshape %y : tensor<1x8x2x8xf32> -> tensor<8x16xf32>
    %columns = ingot.transpose %rows [1, 0] : tensor<8x16xf32> -> tensor<16x8xf32>
    %dw = ingot.matmul %columns, %h : (tensor<16x8xf32>, tensor<8x16xf32>) -> tensor<16x16xf32>
    ingot.accumulate @g, %dw first %first : tensor<16x16xf32>, tensor<i1>
    %loss = ingot.reduce sum %rows [0, 1] : tensor<8x16xf32> -> tensor<1x1xf32>
    return %loss : tensor<1x1xf32>
  }

  // A gradient that every rank has whole counts once.
  // CHECK-LABEL: @penalty
  // CHECK: %[[W:.*]] = ingot.read @w
  // CHECK: %[[ONCE:.*]] = ingot.select %{{.*}}, %[[W]],
  // CHECK: ingot.accumulate @g, %[[ONCE]]
  func.func @penalty(%first: tensor<i1>) {
    %w = ingot.read @w : tensor<16x16xf32>
    ingot.accumulate @g, %w first %first : tensor<16x16xf32>, tensor<i1>
    return
  }
}

// -----

module attributes {ingot.mesh = #ingot.mesh<data = 1, expert = 1, context_ranks = 2, tensor = 1>} {
  func.func @odd(%q: tensor<1x7x2x8xf32>) -> tensor<1x7x2x8xf32> {
    // expected-error @below {{a context parallelism of 2 does not divide attention's sequence of 7}}
    %y, %lse, %maximum = ingot.attention %q, %q, %q {scale = 1.0 : f32, causal = true, dropout = 0.0 : f32} : (tensor<1x7x2x8xf32>, tensor<1x7x2x8xf32>, tensor<1x7x2x8xf32>) -> (tensor<1x7x2x8xf32>, tensor<1x2x7xf32>, tensor<1x2x7xf32>)
    return %y : tensor<1x7x2x8xf32>
  }
}
