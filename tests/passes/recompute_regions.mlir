// RUN: ingot-opt %s --ingot-recompute-regions | FileCheck %s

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
  %h = ingot.exp %kept {ingot.recompute = array<i64: 1>} : !v
  %y = ingot.tanh %h {ingot.recompute = array<i64: 1>} : !v
  %outside = ingot.mul %g, %y {ingot.backward} : !v
  %dh = ingot.mul %outside, %y {ingot.backward, ingot.recompute = array<i64: 1>} : !v
  %dx = ingot.mul %dh, %h {ingot.backward, ingot.recompute = array<i64: 1>} : !v
  return %dx : !v
}

// The outer region's second run keeps the inner one's input alone.
// CHECK-LABEL: @nested
// CHECK: ingot.tanh
// CHECK-NEXT: %[[IN:.*]] = ingot.sin %arg0 {ingot.backward
// CHECK-NEXT: %[[SECOND:.*]] = ingot.exp %[[IN]] {ingot.backward
// CHECK-NEXT: %[[Y:.*]] = ingot.tanh %[[SECOND]] {ingot.backward
// CHECK-NEXT: %[[DH:.*]] = ingot.mul %arg1, %[[Y]]
// CHECK-NEXT: %[[THIRD:.*]] = ingot.exp %[[IN]] {ingot.backward
// CHECK-NEXT: ingot.mul %[[DH]], %[[THIRD]]
func.func @nested(%x: !v, %g: !v) -> (!v, !v) {
  %in = ingot.sin %x {ingot.recompute = array<i64: 0>} : !v
  %h = ingot.exp %in {ingot.recompute = array<i64: 0, 1>} : !v
  %y = ingot.tanh %h {ingot.recompute = array<i64: 0>} : !v
  %dh = ingot.mul %g, %y {ingot.backward, ingot.recompute = array<i64: 0>} : !v
  %dx = ingot.mul %dh, %h {ingot.backward, ingot.recompute = array<i64: 0, 1>} : !v
  return %y, %dx : !v, !v
}
