// RUN: ingot-opt %s --ingot-expand-convolution | FileCheck %s --implicit-check-not=ingot.concat

!x = tensor<2x8x4xbf16>
!w = tensor<3x4x6xbf16>
!dw = tensor<3x4x6xf32>
!y = tensor<2x4x6xbf16>

// One padded copy and a view for each. The weight's gradient stays in f32.
// CHECK-LABEL: @shared_padding
// CHECK: %[[PADDED:.*]] = ingot.concat {{.*}} -> tensor<2x9x4xbf16>
// CHECK: %[[WINDOWS:.*]] = ingot.windows %[[PADDED]] axis 1 stride 2 dilation 1
// CHECK: %[[ROWS:.*]] = ingot.reshape %[[WINDOWS]] {{.*}} -> tensor<8x12xbf16>
// CHECK: ingot.matmul %[[ROWS]], {{.*}} bias {{.*}} -> tensor<8x6xbf16>
// CHECK: ingot.windows %[[PADDED]] axis 1 stride 2 dilation 1 {ingot.backward}
// CHECK: ingot.matmul {{.*}} (tensor<12x8xbf16>, tensor<8x6xbf16>) -> tensor<12x6xf32>
func.func @shared_padding(%x: !x, %w: !w, %bias: tensor<6xbf16>, %g: !y) -> (!y, !dw) {
  %y = ingot.convolution %x, %w, %bias
      {strides = array<i64: 2>, dilations = array<i64: 1>, padding = array<i64: 1>, groups = 1}
      : (!x, !w, tensor<6xbf16>) -> !y
  %dw = ingot.filter_gradient %x, %g {ingot.backward,
      strides = array<i64: 2>, dilations = array<i64: 1>, padding = array<i64: 1>, groups = 1}
      : (!x, !y) -> !dw
  return %y, %dw : !y, !dw
}

// The even positions have one tap and the odd ones two.
// CHECK-LABEL: @phases
// CHECK: ingot.concat {{.*}} -> tensor<2x5x6xbf16>
// CHECK: ingot.matmul {{.*}} (tensor<8x6xbf16>, tensor<6x4xbf16>)
// CHECK: ingot.constant dense<[8, 0, 9, 1, 10, 2, 11, 3]>
// CHECK: ingot.matmul {{.*}} (tensor<8x12xbf16>, tensor<12x4xbf16>)
// CHECK: ingot.concat {{.*}} -> tensor<2x4x2x4xbf16>
func.func @phases(%g: !y, %w: !w) -> !x {
  %dx = ingot.transposed_convolution %g, %w
      {strides = array<i64: 2>, dilations = array<i64: 1>, padding = array<i64: 1>, groups = 1}
      : (!y, !w) -> !x
  return %dx : !x
}

// Where windows do not overlap, all phases are one product with the filter as it lies.
// CHECK-LABEL: @patches
// CHECK-NOT: ingot.gather
// CHECK: ingot.matmul {{.*}} (tensor<8x6xbf16>, tensor<6x8xbf16>)
// CHECK-NOT: ingot.matmul
func.func @patches(%g: !y, %w: tensor<2x4x6xbf16>) -> !x {
  %dx = ingot.transposed_convolution %g, %w
      {strides = array<i64: 2>, dilations = array<i64: 1>, padding = array<i64: 0>, groups = 1}
      : (!y, tensor<2x4x6xbf16>) -> !x
  return %dx : !x
}

// CHECK-LABEL: @depthwise
// CHECK-NOT: ingot.matmul
// CHECK: %[[FIRST:.*]] = ingot.mul {{.*}} tensor<2x7x1x4xf32>
// CHECK: ingot.fma {{.*}}, %[[FIRST]] : tensor<2x7x1x4xf32>
// CHECK: ingot.cast {{.*}} -> tensor<2x7x4xbf16>
func.func @depthwise(%x: !x, %w: tensor<2x1x4xbf16>) -> tensor<2x7x4xbf16> {
  %y = ingot.convolution %x, %w
      {strides = array<i64: 1>, dilations = array<i64: 1>, padding = array<i64: 0>, groups = 4}
      : (!x, tensor<2x1x4xbf16>) -> tensor<2x7x4xbf16>
  return %y : tensor<2x7x4xbf16>
}
