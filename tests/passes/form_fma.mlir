// RUN: ingot-opt %s --ingot-form-fma | FileCheck %s

!v = tensor<4xf32>

// CHECK-LABEL: @exact
// CHECK: %[[HALF:.*]] = ingot.constant
// CHECK-NEXT: %[[A:.*]] = ingot.neg %arg0
// CHECK-NEXT: ingot.fma %[[A]], %[[HALF]], %arg1
func.func @exact(%a: !v, %c: !v) -> !v {
  %half = ingot.constant dense<0.5> : !v
  %p = ingot.mul %a, %half : !v
  %r = ingot.sub %c, %p : !v
  return %r : !v
}

// %c may be either product, rounded elsewhere.
// CHECK-LABEL: @rounded
// CHECK-NOT: ingot.fma
func.func @rounded(%a: !v, %b: !v, %c: !v) -> (!v, !v) {
  %three = ingot.constant dense<3.0> : !v
  %p = ingot.mul %a, %b : !v
  %q = ingot.mul %a, %three : !v
  %r = ingot.sub %p, %c : !v
  %s = ingot.sub %q, %c : !v
  return %r, %s : !v, !v
}

// CHECK-LABEL: @shared
// CHECK-NOT: ingot.fma
func.func @shared(%a: !v, %c: !v) -> (!v, !v) {
  %half = ingot.constant dense<0.5> : !v
  %p = ingot.mul %a, %half : !v
  %r = ingot.add %p, %c : !v
  return %r, %p : !v, !v
}
