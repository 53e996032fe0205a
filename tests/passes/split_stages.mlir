// RUN: ingot-opt %s --ingot-split-stages | FileCheck %s
// RUN: ingot-opt %s --ingot-split-stages --ingot-fusion --ingot-schedule --ingot-memory-plan \
// RUN:   | FileCheck %s --check-prefix=PLAN

!x = tensor<4x4xf32>

module attributes {ingot.mesh = #ingot.mesh<pipeline = 2, data = 1, expert = 1, tensor = 1>,
    ingot.pipelining = #ingot.pipelining<chunks = 1, splits_backward = false>} {
  // Both stages read the weight.
  // CHECK: parameter @w : tensor
  ingot.state parameter @w : !x
  // CHECK: gradient @g {ingot.holders = array<i64: 0>
  ingot.state gradient @g {step = "t", ingot.parameter = @w, ingot.home = 0} : !x

  // CHECK-LABEL: func @"$t/accumulate"
  // CHECK: ingot.send %{{.*}} number 0 {ingot.turn = 0
  // CHECK: ingot.receive number 1 {ingot.backward, ingot.turn = 1
  // CHECK: ingot.write @g
  // CHECK-LABEL: func @"#1$t/accumulate"()
  // CHECK: ingot.receive number 0 {ingot.turn = 0
  // CHECK: ingot.send %{{.*}} number 1 {ingot.backward, ingot.turn = 1

  // The first stage's slots follow its two states, and each keeps the product.
  // PLAN: func @"$t/accumulate"{{.*}} ingot.slots = array<i64: 128, 64>
  // PLAN: func @"#1$t/accumulate"{{.*}} ingot.slots = array<i64: 64, 64>
  func.func @"$t/accumulate"(%x: !x {ingot.name = "x"})
      attributes {ingot.entry = #ingot.entry<phase = accumulate, step = "t">} {
    %w = ingot.read @w : !x
    %h = ingot.matmul %x, %w : (!x, !x) -> !x
    %given = ingot.hand_over %h from 0 to 1 : !x
    %dh = ingot.matmul %given, %w {ingot.backward} : (!x, !x) -> !x
    %back = ingot.hand_over %dh from 1 to 0 {ingot.backward} : !x
    %dw = ingot.matmul %h, %back {ingot.backward} : (!x, !x) -> !x
    ingot.write @g, %dw : !x
    return
  }

  // CHECK-LABEL: func @"$t/apply"
  // CHECK: %[[NEW:.*]] = ingot.sub
  // CHECK: ingot.send %[[NEW]] number 0 {ingot.turn = 0
  // CHECK: ingot.write @w, %[[NEW]]
  // CHECK-LABEL: func @"#1$t/apply"
  // CHECK-NEXT: %[[SENT:.*]] = ingot.receive number 0 {ingot.turn = 1
  // CHECK-NEXT: ingot.write @w, %[[SENT]]
  func.func @"$t/apply"() attributes {ingot.entry = #ingot.entry<phase = apply, step = "t">} {
    %w = ingot.read @w : !x
    %g = ingot.read @g : !x
    %new = ingot.sub %w, %g : !x
    ingot.write @w, %new : !x
    return
  }
}
