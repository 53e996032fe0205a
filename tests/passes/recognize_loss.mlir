// RUN: ingot-opt %s --ingot-recognize-loss | FileCheck %s

!x = tensor<4x2xf32>
!w = tensor<2x9xf32>
!logits = tensor<4x9xf32>

// CHECK-LABEL: @joined
// CHECK-NEXT: %[[W:.*]] = ingot.transpose %arg1
// CHECK-NEXT: ingot.linear_cross_entropy %arg0, %[[W]], %arg2 {ignored = 3
func.func @joined(%x: !x, %w: !w, %labels: tensor<4xi32>) -> tensor<4xf32> {
  %logits = ingot.matmul %x, %w : (!x, !w) -> !logits
  %loss = ingot.cross_entropy %logits, %labels {ignored = 3 : si32}
      : (!logits, tensor<4xi32>) -> tensor<4xf32>
  return %loss : tensor<4xf32>
}

// CHECK-LABEL: @logits_are_wanted
// CHECK-NOT: linear_cross_entropy
func.func @logits_are_wanted(%x: !x, %w: !w, %labels: tensor<4xi32>) -> (tensor<4xf32>, !logits) {
  %logits = ingot.matmul %x, %w : (!x, !w) -> !logits
  %loss = ingot.cross_entropy %logits, %labels {ignored = 3 : si32}
      : (!logits, tensor<4xi32>) -> tensor<4xf32>
  return %loss, %logits : tensor<4xf32>, !logits
}
