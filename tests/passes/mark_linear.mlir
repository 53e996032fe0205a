// RUN: ingot-opt %s --ingot-mark-linear | FileCheck %s

!x = tensor<5x16xf32>
!w = tensor<16x16xf32>

// CHECK: Multiplies 1 linear layer in fp8, and not the 1 whose sizes 16 does not divide.
module attributes {ingot.fp8} {
  ingot.state parameter @w : !w
  ingot.state parameter @odd : tensor<16x8xf32>

  // CHECK-LABEL: @layers
  func.func @layers(%x: !x, %other: !w, %last: tensor<8x16xf32>) -> !x {
    %w = ingot.read @w : !w
    %odd = ingot.read @odd : tensor<16x8xf32>
    %turned = ingot.transpose %w [1, 0] : !w -> !w
    // CHECK: ingot.matmul {{.*}} {ingot.quantized}
    %linear = ingot.matmul %x, %turned : (!x, !w) -> !x
    // CHECK-NOT: ingot.quantized
    %region = ingot.matmul %linear, %w {ingot.fp32} : (!x, !w) -> !x
    %activations = ingot.matmul %region, %other : (!x, !w) -> !x
    %narrow = ingot.matmul %activations, %odd : (!x, tensor<16x8xf32>) -> tensor<5x8xf32>
    %wide = ingot.matmul %narrow, %last : (tensor<5x8xf32>, tensor<8x16xf32>) -> !x
    %head = ingot.matmul %wide, %w : (!x, !w) -> !x
    %y = ingot.tanh %head : !x
    // CHECK: return
    return %y : !x
  }
}
