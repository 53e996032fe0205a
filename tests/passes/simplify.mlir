// RUN: ingot-opt %s --ingot-simplify | FileCheck %s

!v = tensor<4xf32>

// CHECK-LABEL: @constants
// CHECK-NEXT: %[[SIX:.*]] = ingot.constant dense<6.0{{.*}}> : tensor<4xf32>
// CHECK-NEXT: ingot.add %arg0, %[[SIX]]
// CHECK-NEXT: return
func.func @constants(%x: !v) -> !v {
  %one = ingot.constant dense<1.0> : !v
  %two = ingot.constant dense<2.0> : !v
  %three = ingot.constant dense<3.0> : tensor<1xf32>
  %wide = ingot.broadcast %three : tensor<1xf32> -> !v
  %six = ingot.mul %two, %wide : !v
  %same = ingot.mul %x, %one : !v
  %dead = ingot.exp %x : !v
  %r = ingot.add %same, %six : !v
  return %r : !v
}

// Recompute regions do not keep duplicates apart, but an island does.
// CHECK-LABEL: @duplicates
// CHECK-NEXT: %[[A:.*]] = ingot.exp
// CHECK-NEXT: %[[B:.*]] = ingot.exp %arg0 {ingot.fp32}
// CHECK-NEXT: return %[[A]], %[[A]], %[[B]]
func.func @duplicates(%x: !v) -> (!v, !v, !v) {
  %a = ingot.exp %x : !v
  %b = ingot.exp %x {ingot.recompute = array<i64: 1>} : !v
  %c = ingot.exp %x {ingot.fp32} : !v
  return %a, %b, %c : !v, !v, !v
}

// CHECK-LABEL: @a_rounding_stays
// CHECK-NEXT: %[[NARROW:.*]] = ingot.cast %arg0
// CHECK-NEXT: %[[WIDE:.*]] = ingot.cast %[[NARROW]]
// CHECK-NEXT: return %[[WIDE]], %[[NARROW]]
func.func @a_rounding_stays(%x: !v) -> (!v, tensor<4xf16>) {
  %narrow = ingot.cast %x : !v -> tensor<4xf16>
  %wide = ingot.cast %narrow : tensor<4xf16> -> !v
  %again = ingot.cast %wide : !v -> tensor<4xf16>
  return %wide, %again : !v, tensor<4xf16>
}

// CHECK-LABEL: @transposed_product
// CHECK-NEXT: %[[T:.*]] = ingot.transpose %arg1
// CHECK-NEXT: %[[R:.*]] = ingot.matmul %[[T]], %arg0
// CHECK-NEXT: return %[[R]]
func.func @transposed_product(%x: tensor<3x2xf32>, %g: tensor<3x5xf32>) -> tensor<5x2xf32> {
  %t = ingot.transpose %x [1, 0] : tensor<3x2xf32> -> tensor<2x3xf32>
  %p = ingot.matmul %t, %g : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  %r = ingot.transpose %p [1, 0] : tensor<2x5xf32> -> tensor<5x2xf32>
  return %r : tensor<5x2xf32>
}

// CHECK-LABEL: @padded_pieces
// CHECK-NEXT: %[[R:.*]] = ingot.concat %arg1, %arg0
// CHECK-NEXT: return %[[R]]
func.func @padded_pieces(%a: !v, %b: !v) -> tensor<8xf32> {
  %zeros = ingot.constant dense<0.0> : !v
  %late = ingot.concat %zeros, %a axis 0 : !v, !v -> tensor<8xf32>
  %early = ingot.concat %b, %zeros axis 0 : !v, !v -> tensor<8xf32>
  %r = ingot.add %late, %early : tensor<8xf32>
  return %r : tensor<8xf32>
}

// CHECK-LABEL: @tied_embedding
// CHECK-NEXT: %[[R:.*]] = ingot.scatter_add %arg0, %arg1, %arg2
// CHECK-NEXT: return %[[R]]
!table = tensor<9x2xf32>
func.func @tied_embedding(%head: !table, %ids: tensor<3xi32>, %rows: tensor<3x2xf32>) -> !table {
  %zeros = ingot.constant dense<0.0> : !table
  %s = ingot.scatter_add %zeros, %ids, %rows : (!table, tensor<3xi32>, tensor<3x2xf32>) -> !table
  %r = ingot.add %head, %s : !table
  return %r : !table
}
