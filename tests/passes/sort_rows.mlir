// RUN: ingot-opt %s --ingot-sort-rows | FileCheck %s --implicit-check-not=ingot.routed

!x = tensor<6x8xf32>
!w = tensor<4x8x8xf32>
!groups = tensor<6xi32>

// The rows are sorted once and put back once. An op that is not the expert's stays outside.
// CHECK-LABEL: @forward
// CHECK: %[[ORDER:.*]] = ingot.argsort
// CHECK: %[[PLACES:.*]] = ingot.scatter_along replace %{{.*}}, %[[ORDER]],
// CHECK: %[[X:.*]] = ingot.gather %arg0, %[[ORDER]]
// CHECK-NEXT: %[[H:.*]] = ingot.grouped_matmul %[[X]], %arg1, %[[ENDS:.*]] {sorted}
// CHECK-NEXT: %[[A:.*]] = ingot.tanh %[[H]]
// CHECK-NEXT: %[[Y:.*]] = ingot.grouped_matmul %[[A]], %arg1, %[[ENDS]] {sorted}
// CHECK-NEXT: %[[BACK:.*]] = ingot.gather %[[Y]], %[[PLACES]]
// CHECK-NEXT: ingot.exp %[[BACK]]
func.func @forward(%x: !x, %w: !w, %groups: !groups) -> !x {
  %h = ingot.grouped_matmul %x, %w, %groups {ingot.routed} : (!x, !w, !groups) -> !x
  %a = ingot.tanh %h {ingot.routed} : !x
  %y = ingot.grouped_matmul %a, %w, %groups {ingot.routed} : (!x, !w, !groups) -> !x
  %z = ingot.exp %y : !x
  return %z : !x
}

// A weight's gradient reads the rows that are sorted already.
// CHECK-LABEL: @backward
// CHECK: %[[X:.*]] = ingot.gather %arg0
// CHECK-NEXT: %[[H:.*]] = ingot.grouped_matmul %[[X]]
// CHECK-NEXT: %[[T:.*]] = ingot.transpose %[[X]]
// CHECK-NEXT: ingot.grouped_outer %[[T]], %[[H]], %{{.*}} {sorted}
// CHECK-NEXT: return
func.func @backward(%x: !x, %w: !w, %groups: !groups) -> !w {
  %h = ingot.grouped_matmul %x, %w, %groups {ingot.routed} : (!x, !w, !groups) -> !x
  %t = ingot.transpose %x [1, 0] {ingot.routed} : !x -> tensor<8x6xf32>
  %dw = ingot.grouped_outer %t, %h, %groups {ingot.routed} : (tensor<8x6xf32>, !x, !groups) -> !w
  return %dw : !w
}
