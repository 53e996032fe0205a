// RUN: ingot-opt %s --ingot-fusion | FileCheck %s --implicit-check-not=ingot.fusion

!m = tensor<8x8xf32>
!row = tensor<8x1xf32>
!column = tensor<1x8xf32>
!tall = tensor<65x8xf32>

// Backward computes the tanh again rather than keep it.
// CHECK-LABEL: @epilogue
// CHECK: %[[Y:.*]]:2 = ingot.fusion matmul
// CHECK: ingot.tanh
// CHECK: ingot.fusion loop [8, 8](%arg2, %[[Y]]#0)
// CHECK: ingot.tanh
func.func @epilogue(%x: !m, %w: !m, %g: !m) -> (!m, !m) {
  %t = ingot.transpose %w [1, 0] : !m -> !m
  %y = ingot.matmul %x, %t : (!m, !m) -> !m
  %h = ingot.tanh %y : !m
  %dy = ingot.mul %g, %h {ingot.backward} : !m
  return %h, %dy : !m, !m
}

// CHECK-LABEL: @softmax
// CHECK: ingot.fusion row [8, 8] axis 1(%arg0)
func.func @softmax(%x: !m) -> !m {
  %max = ingot.reduce max %x [1] : !m -> !row
  %wideMax = ingot.broadcast %max : !row -> !m
  %shifted = ingot.sub %x, %wideMax : !m
  %e = ingot.exp %shifted : !m
  %sum = ingot.reduce sum %e [1] : !m -> !row
  %wideSum = ingot.broadcast %sum : !row -> !m
  %r = ingot.div %e, %wideSum : !m
  return %r : !m
}

// Two sums of one operand share a sweep; what needs a long column's sum waits for another kernel.
// CHECK-LABEL: @columns
// CHECK: ingot.fusion column [65, 8] axis 0
// CHECK-COUNT-2: ingot.reduce
// CHECK: ingot.fusion loop
func.func @columns(%x: !tall) -> (!column, !tall) {
  %sum = ingot.reduce sum %x [0] : !tall -> !column
  %square = ingot.mul %x, %x : !tall
  %squares = ingot.reduce sum %square [0] : !tall -> !column
  %wide = ingot.broadcast %sum : !column -> !tall
  %r = ingot.sub %x, %wide : !tall
  return %squares, %r : !column, !tall
}

// A CPU sweeps short columns again.
// CHECK-LABEL: @short_columns
// CHECK: ingot.fusion column [8, 8] axis 0
// CHECK: ingot.sub
func.func @short_columns(%x: !m) -> !m {
  %sum = ingot.reduce sum %x [0] : !m -> !column
  %wide = ingot.broadcast %sum : !column -> !m
  %r = ingot.sub %x, %wide : !m
  return %r : !m
}

// No strides flatten a transpose, so it is stored.
// CHECK-LABEL: @obstacle
// CHECK: ingot.fusion loop [8, 8]
// CHECK: ingot.transpose
// CHECK: ingot.fusion row [64]
func.func @obstacle(%x: !m, %y: tensor<64xf32>) -> tensor<1xf32> {
  %t = ingot.transpose %x [1, 0] : !m -> !m
  %flat = ingot.reshape %t : !m -> tensor<64xf32>
  %r = ingot.reduce sum %flat [0] : tensor<64xf32> -> tensor<1xf32>
  return %r : tensor<1xf32>
}

// The sum reads both products, and joining the first would make a cycle through the second.
// CHECK-LABEL: @cycle
// CHECK: ingot.fusion matmul
// CHECK-NOT: ingot.add
// CHECK: ingot.fusion matmul
// CHECK: ingot.add
func.func @cycle(%x: !m) -> !m {
  %a = ingot.matmul %x, %x : (!m, !m) -> !m
  %b = ingot.matmul %a, %x : (!m, !m) -> !m
  %r = ingot.add %a, %b : !m
  return %r : !m
}

// Attention reads a head's bias as one matrix.
// CHECK-LABEL: @bias_with_the_heads_last
// CHECK: %[[BIAS:.*]] = ingot.fusion loop
// CHECK: ingot.transpose
// CHECK: ingot.fusion attention {{.*}}%[[BIAS]]
// CHECK: ingot.fusion loop
// CHECK: ingot.copy
func.func @bias_with_the_heads_last(%x: tensor<1x8x2x4xf32>, %table: tensor<1x8x8x2xf32>)
    -> tensor<1x8x2x4xf32> {
  %bias = ingot.transpose %table [0, 3, 1, 2] : tensor<1x8x8x2xf32> -> tensor<1x2x8x8xf32>
  %out, %lse, %maximum = ingot.attention %x, %x, %x bias %bias
    {causal = false, dropout = 0.0 : f32, scale = 1.0 : f32}
    : (tensor<1x8x2x4xf32>, tensor<1x8x2x4xf32>, tensor<1x8x2x4xf32>, tensor<1x2x8x8xf32>)
    -> (tensor<1x8x2x4xf32>, tensor<1x2x8xf32>, tensor<1x2x8xf32>)
  return %out : tensor<1x8x2x4xf32>
}
