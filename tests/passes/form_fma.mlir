// RUN: ingot-opt %s --ingot-form-fma | FileCheck %s

!v = tensor<4xf32>

// CHECK-LABEL: @subtracted
// CHECK-NEXT: %[[A:.*]] = ingot.neg %arg0
// CHECK-NEXT: ingot.fma %[[A]], %arg1, %arg2
func.func @subtracted(%a: !v, %b: !v, %c: !v) -> !v {
  %p = ingot.mul %a, %b : !v
  %r = ingot.sub %c, %p : !v
  return %r : !v
}

// Two users of a product must see the same rounding.
// CHECK-LABEL: @shared
// CHECK-NOT: ingot.fma
func.func @shared(%a: !v, %b: !v, %c: !v) -> (!v, !v) {
  %p = ingot.mul %a, %b : !v
  %r = ingot.add %p, %c : !v
  return %r, %p : !v, !v
}
