// RUN: ingot-opt %s --ingot-fusion --ingot-schedule | FileCheck %s

!m = tensor<4x4xf32>
ingot.state user @a : !m
ingot.state user @b : !m

// CHECK-LABEL: @readers_first
// CHECK: ingot.fusion matmul {{.*}} {ingot.launch = 0
// CHECK: ingot.fusion loop {{.*}} {ingot.launch = 1
func.func @readers_first() -> !m {
  %a = ingot.read @a : !m
  %new = ingot.exp %a : !m
  ingot.write @a, %new : !m
  %square = ingot.matmul %a, %a : (!m, !m) -> !m
  return %square : !m
}

// CHECK-LABEL: @one_launch
// CHECK-COUNT-2: ingot.fusion loop {{.*}} {ingot.launch = 0
func.func @one_launch() {
  %a = ingot.read @a : !m
  %b = ingot.read @b : !m
  %newA = ingot.exp %a : !m
  %newB = ingot.exp %b : !m
  ingot.write @a, %newA : !m
  ingot.write @b, %newB : !m
  return
}

// CHECK-LABEL: @swap
// CHECK: %[[SAVED:.*]] = ingot.fusion {{.*}} {ingot.launch = 0
// CHECK: ingot.fusion {{.*}} {ingot.launch = 1
// CHECK: ingot.fusion loop [4, 4](%[[SAVED]]) {ingot.launch = 2
func.func @swap() {
  %a = ingot.read @a : !m
  %b = ingot.read @b : !m
  ingot.write @a, %b : !m
  ingot.write @b, %a : !m
  return
}
