// RUN: ingot-opt %s --ingot-recompute | FileCheck %s --implicit-check-not=rerun

!v = tensor<4xf32>
!all = tensor<8xf32>

// Each copy is made once, where it is first needed, from what is kept.
// CHECK: %[[KEPT:.*]] = ingot.sin
// CHECK: %[[OUT:.*]] = ingot.cos
// CHECK-NEXT: %[[DY:.*]] = ingot.mul %arg1, %[[OUT]]
// CHECK-NEXT: %[[PART:.*]] = ingot.exp %[[KEPT]] {ingot.backward}
// CHECK-NEXT: %[[H:.*]] = ingot.all_gather %[[PART]] over data {ingot.backward}
// CHECK-NEXT: %[[DH:.*]] = ingot.mul %[[DY]], %[[H]]
// CHECK-NEXT: ingot.mul %[[DH]], %[[H]]
module attributes {ingot.mesh = #ingot.mesh<data = 2, expert = 1, tensor = 1>} {
  func.func @marked(%x: !v, %g: !all) -> !all {
    %kept = ingot.sin %x : !v
    %part = ingot.exp %kept {ingot.rerun} : !v
    %h = ingot.all_gather %part over data {ingot.rerun} : !v -> !all
    %y = ingot.cos %h : !all
    %dy = ingot.mul %g, %y {ingot.backward} : !all
    %dh = ingot.mul %dy, %h {ingot.backward} : !all
    %dx = ingot.mul %dh, %h {ingot.backward} : !all
    return %dx : !all
  }
}
