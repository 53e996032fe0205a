// RUN: ingot-opt %s --ingot-fusion --ingot-schedule --ingot-memory-plan | FileCheck %s

!m = tensor<16x16xf32>

// One state, and two matrices that the products take turns in.
// CHECK: ingot.state_bytes = 1024 : i64, ingot.transient_bytes = 2048
ingot.state user @s : !m

// CHECK-LABEL: @turns
// CHECK-SAME: ingot.offset = 1024
// CHECK: ingot.fusion {{.*}} array<i64: 2048>
// CHECK: ingot.fusion {{.*}} array<i64: 1024>
// CHECK: ingot.fusion {{.*}} array<i64: 0>
func.func @turns(%x: !m) {
  %a = ingot.matmul %x, %x : (!m, !m) -> !m
  %b = ingot.matmul %a, %a : (!m, !m) -> !m
  %c = ingot.matmul %b, %b : (!m, !m) -> !m
  ingot.write @s, %c : !m
  return
}

// CHECK-LABEL: @in_place
// CHECK: ingot.fusion {{.*}} array<i64: 1024>
func.func @in_place(%x: !m) -> !m {
  %r = ingot.exp %x : !m
  return %r : !m
}

// CHECK-LABEL: @not_in_place
// CHECK: ingot.fusion {{.*}} array<i64: 2048>
func.func @not_in_place(%x: !m) -> !m {
  %r = ingot.transpose %x [1, 0] : !m -> !m
  return %r : !m
}

// The second piece starts four elements into the concat.
// CHECK-LABEL: @pieces
// CHECK: ingot.fusion {{.*}} array<i64: [[#START:]],
// CHECK-SAME: [[#START + 16]]>
// CHECK: ingot.concat {{.*}} array<i64: [[#START]]>
!piece = tensor<2x4xf32>
func.func @pieces(%x: !piece) -> tensor<2x8xf32> {
  %a = ingot.exp %x : !piece
  %b = ingot.log %x : !piece
  %r = ingot.concat %a, %b axis 1 : !piece, !piece -> tensor<2x8xf32>
  return %r : tensor<2x8xf32>
}
