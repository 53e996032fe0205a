// RUN: ingot-opt %s --ingot-pack-weights | FileCheck %s

!w = tensor<128x128xf32>
!h = tensor<128x128xbf16>
!x = tensor<4x128xbf16>

// CHECK: @odd {{.*}} : tensor<18xi32>
// CHECK: @w {{.*}} : tensor<128x18xi32>
ingot.state parameter @odd {ingot.nf4_shape = array<i64: 10, 7>} : tensor<10x7xf32>
ingot.state parameter @w {ingot.nf4_shape = array<i64: 128, 128>} : !w

// Each product has a copy of its own, made after the product before it.
// CHECK-LABEL: func.func @twice
// CHECK: ingot.nf4 {{[^{]*}} : tensor<256x8x8xi32>
// CHECK: ingot.matmul
// CHECK: ingot.nf4 {{.*}}ingot.backward
// CHECK: ingot.matmul
// CHECK-NOT: ingot.nf4
func.func @twice(%x: !x) -> !x {
  %w = ingot.read @w : !w
  %h = ingot.cast %w : !w -> !h
  %t = ingot.transpose %h [1, 0] : !h -> !h
  %y = ingot.matmul %x, %t : (!x, !h) -> !x
  %g = ingot.matmul %y, %h {ingot.backward} : (!x, !h) -> !x
  return %g : !x
}
