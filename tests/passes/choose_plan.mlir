// RUN: sed 's/REQUEST/recompute = selective, budget = 0/' %s | ingot-opt --ingot-choose-plan | FileCheck %s
// RUN: sed 's/REQUEST/recompute = none, budget = 1000000/' %s | ingot-opt --ingot-choose-plan \
// RUN:   | FileCheck %s --check-prefix=ROOMY
// RUN: sed 's/REQUEST/recompute = none, budget = 1000/' %s | not ingot-opt --ingot-choose-plan 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TIGHT

!m = tensor<64x64xf32>

// CHECK: ingot.decisions = ["Recomputes the root scope (16 KiB).", "That adds an estimated
// ROOMY-NOT: {{ingot.decisions|ingot.rerun}}
// TIGHT: error: the memory budget is 1000 bytes, but the smallest that can be met is
module attributes {ingot.memory = #ingot.memory<REQUEST, threads = 0>} {
  func.func @"$t/accumulate"(%x: !m, %g: !m) -> (!m, !m)
      attributes {ingot.entry = #ingot.entry<phase = accumulate, step = "t">} {
    // CHECK: ingot.matmul %arg0, %arg0 :
    // CHECK-NEXT: ingot.tanh %{{.*}} {ingot.rerun}
    %p = ingot.matmul %x, %x : (!m, !m) -> !m
    %h = ingot.tanh %p : !m
    %y = ingot.matmul %h, %x : (!m, !m) -> !m
    %dw = ingot.matmul %h, %g {ingot.backward} : (!m, !m) -> !m
    %dp = ingot.mul %dw, %p {ingot.backward} : !m
    return %y, %dp : !m, !m
  }
}
