// RUN: ingot-opt %s --ingot-recompute | FileCheck %s

!v = tensor<4xf32>

// CHECK: %[[KEPT:.*]] = ingot.sin
// CHECK: %[[OUT:.*]] = ingot.tanh
// CHECK-NEXT: %[[OUTSIDE:.*]] = ingot.mul %arg1, %[[OUT]]
// CHECK-NEXT: %[[H:.*]] = ingot.exp %[[KEPT]] {ingot.backward
// CHECK-NEXT: %[[Y:.*]] = ingot.tanh %[[H]] {ingot.backward
// CHECK-NEXT: %[[DH:.*]] = ingot.mul %[[OUTSIDE]], %[[Y]]
// CHECK-NEXT: ingot.mul %[[DH]], %[[H]]
func.func @region(%x: !v, %g: !v) -> !v {
  %kept = ingot.sin %x : !v
  %h = ingot.exp %kept {ingot.recompute = 1} : !v
  %y = ingot.tanh %h {ingot.recompute = 1} : !v
  %outside = ingot.mul %g, %y {ingot.backward} : !v
  %dh = ingot.mul %outside, %y {ingot.backward, ingot.recompute = 1} : !v
  %dx = ingot.mul %dh, %h {ingot.backward, ingot.recompute = 1} : !v
  return %dx : !v
}
