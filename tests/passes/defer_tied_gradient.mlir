// RUN: ingot-opt %s --ingot-defer-tied-gradient | FileCheck %s --implicit-check-not=late_base

!table = tensor<100x4xf32>
!x = tensor<2x4xf32>
!logits = tensor<2x100xf32>

// The loss keeps its logits. The table's gradient gets its own, for 64 classes and then for 36.
// CHECK: ingot.exp {{.*}} : tensor<2x100xf32>
// CHECK-NEXT: %[[DX:.*]] = ingot.matmul {{.*}} -> tensor<2x4xf32>
// CHECK-NEXT: ingot.slice %arg0 axis 0 from 0
// CHECK: ingot.exp {{.*}} : tensor<2x64xf32>
// CHECK: %[[FIRST:.*]] = ingot.matmul {{.*}} -> tensor<64x4xf32>
// CHECK-NEXT: ingot.slice %arg0 axis 0 from 64
// CHECK: ingot.exp {{.*}} : tensor<2x36xf32>
// CHECK: %[[SECOND:.*]] = ingot.matmul {{.*}} -> tensor<36x4xf32>
// CHECK-NEXT: %[[DW:.*]] = ingot.concat %[[FIRST]], %[[SECOND]] axis 0
// CHECK-NEXT: ingot.scatter_add %[[DW]]{{.*}}%[[DX]]
func.func @tied(%w: !table, %x: !x, %ids: tensor<2xi32>) -> !table {
  %wT = ingot.transpose %w [1, 0] : !table -> tensor<4x100xf32>
  %logits = ingot.matmul %x, %wT : (!x, tensor<4x100xf32>) -> !logits
  %d = ingot.exp %logits : !logits
  %dT = ingot.transpose %d [1, 0] : !logits -> tensor<100x2xf32>
  %dw = ingot.matmul %dT, %x : (tensor<100x2xf32>, !x) -> !table
  %dx = ingot.matmul %d, %w : (!logits, !table) -> !x
  %sum = ingot.scatter_add %dw, %ids, %dx {ingot.late_base = 2} : (!table, tensor<2xi32>, !x) -> !table
  return %sum : !table
}

// CHECK-LABEL: @few_tokens
// CHECK: ingot.matmul {{.*}} -> tensor<2x4xf32>
// CHECK-NEXT: ingot.matmul {{.*}} -> tensor<100x4xf32>
// CHECK-NEXT: ingot.scatter_add
func.func @few_tokens(%w: !table, %x: !x, %d: !logits, %ids: tensor<2xi32>) -> !table {
  %dT = ingot.transpose %d [1, 0] : !logits -> tensor<100x2xf32>
  %dw = ingot.matmul %dT, %x : (tensor<100x2xf32>, !x) -> !table
  %dx = ingot.matmul %d, %w : (!logits, !table) -> !x
  %sum = ingot.scatter_add %dw, %ids, %dx {ingot.backward} : (!table, tensor<2xi32>, !x) -> !table
  return %sum : !table
}

// CHECK-LABEL: @many_tokens
// CHECK: ingot.matmul {{.*}} -> tensor<100x4xf32>
// CHECK-NEXT: ingot.matmul {{.*}} -> tensor<8x4xf32>
// CHECK-NEXT: ingot.scatter_add
func.func @many_tokens(%w: !table, %x: tensor<8x4xf32>, %d: tensor<8x100xf32>, %ids: tensor<8xi32>) -> !table {
  %dT = ingot.transpose %d [1, 0] : tensor<8x100xf32> -> tensor<100x8xf32>
  %dw = ingot.matmul %dT, %x : (tensor<100x8xf32>, tensor<8x4xf32>) -> !table
  %dx = ingot.matmul %d, %w : (tensor<8x100xf32>, !table) -> tensor<8x4xf32>
  %sum = ingot.scatter_add %dw, %ids, %dx {ingot.backward} : (!table, tensor<8xi32>, tensor<8x4xf32>) -> !table
  return %sum : !table
}
