// RUN: ingot-opt %s --ingot-fusion --ingot-offload-activations | FileCheck %s

!t = tensor<256xf32>

// Only %h0 leaves: %form depends on no input, and %h13 is needed again too soon.
// CHECK: %[[H:.*]] = ingot.fusion loop [256](%arg0)
// CHECK: %[[SAVED:.*]] = ingot.transfer %[[H]] {ingot.host}
// CHECK-NOT: ingot.transfer
// CHECK: %[[BACK:.*]] = ingot.transfer %[[SAVED]] {ingot.backward}
// CHECK-NEXT: ingot.fusion loop [256]({{.*}}%[[BACK]]
// CHECK-NOT: ingot.transfer
module attributes {ingot.offload = #ingot.offload<optimizer = false, gradients = false, parameters = false, activations = true>,
                   ingot.options = #ingot.options<precision = f32, frozen = none, fp32_residuals = false,
    loss_scaling = false, fusion = false, buffer_reuse = true, device = cuda>} {
  ingot.state parameter @w : !t
  func.func @"$t/accumulate"(%x: !t) -> !t
      attributes {ingot.entry = #ingot.entry<phase = accumulate, step = "t">} {
    %w = ingot.read @w : !t
    %form = ingot.neg %w : !t
    %h0 = ingot.exp %x : !t
    %h1 = ingot.neg %h0 : !t
    %h2 = ingot.neg %h1 : !t
    %h3 = ingot.neg %h2 : !t
    %h4 = ingot.neg %h3 : !t
    %h5 = ingot.neg %h4 : !t
    %h6 = ingot.neg %h5 : !t
    %h7 = ingot.neg %h6 : !t
    %h8 = ingot.neg %h7 : !t
    %h9 = ingot.neg %h8 : !t
    %h10 = ingot.neg %h9 : !t
    %h11 = ingot.neg %h10 : !t
    %h12 = ingot.neg %h11 : !t
    %h13 = ingot.neg %h12 : !t
    %h14 = ingot.neg %h13 : !t
    %g = ingot.mul %h14, %h13 {ingot.backward} : !t
    %dx = ingot.fma %g, %h0, %form {ingot.backward} : !t
    return %dx : !t
  }
}
