// RUN: ingot-opt %s --ingot-split-reductions | FileCheck %s

// CHECK-LABEL: @columns
// CHECK: ingot.reduce sum {{.*}} [1] : tensor<16x64x768xf32>
// CHECK: ingot.reduce sum {{.*}} [0] : tensor<16x768xf32>
func.func @columns(%x: tensor<8x128x768xf32>) -> tensor<1x1x768xf32> {
  %r = ingot.reduce sum %x [0, 1] : tensor<8x128x768xf32> -> tensor<1x1x768xf32>
  return %r : tensor<1x1x768xf32>
}

// CHECK-LABEL: @apart
// CHECK: ingot.reduce max {{.*}} [2] : tensor<2x3x4xf32>
// CHECK: ingot.reduce max {{.*}} [0] : tensor<2x3x1xf32>
func.func @apart(%x: tensor<2x3x4xf32>) -> tensor<1x3x1xf32> {
  %r = ingot.reduce max %x [0, 2] : tensor<2x3x4xf32> -> tensor<1x3x1xf32>
  return %r : tensor<1x3x1xf32>
}

// CHECK-LABEL: @a_vocabulary_stays_whole
// CHECK-NEXT: ingot.reduce sum %arg0 [1]
// CHECK-NEXT: return
func.func @a_vocabulary_stays_whole(%x: tensor<64x152000xf32>) -> tensor<64x1xf32> {
  %r = ingot.reduce sum %x [1] : tensor<64x152000xf32> -> tensor<64x1xf32>
  return %r : tensor<64x1xf32>
}
