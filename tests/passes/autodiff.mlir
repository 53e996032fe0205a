// RUN: ingot-opt %s --ingot-autodiff --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s

!s = tensor<f32>

module attributes {ingot.options = #ingot.options<precision = f32, frozen = none, fp32_residuals = false,
    loss_scaling = true, fusion = true, buffer_reuse = true, device = cpu>} {
  ingot.state parameter @w : !s
  ingot.state parameter @frozen : !s
  ingot.state gradient @g {step = "t", ingot.parameter = @w} : !s

  // CHECK: func @"$t/accumulate"() attributes
  // CHECK-NOT: ingot.stop_gradient
  // CHECK: ingot.accumulate @"$t/report/loss_sum"
  // CHECK: %[[SCALE:.*]] = ingot.read @"$t/hyperparameter/loss_scale"
  // CHECK-NEXT: %[[DY:.*]] = ingot.mul %[[SCALE]]
  // CHECK-NEXT: %[[DW:.*]] = ingot.mul %[[DY]], %{{.*}} {ingot.backward, ingot.fp32}
  // CHECK-SAME: loc("layer"("model.cpp":7:0))
  // CHECK-NOT: ingot.mul
  // CHECK: ingot.accumulate @g, %[[DW]] first
  func.func @"$t/accumulate"() -> !s
      attributes {ingot.entry = #ingot.entry<phase = accumulate, step = "t">} {
    %w = ingot.read @w : !s
    %frozen = ingot.read @frozen : !s
    %y = ingot.exp %w {ingot.fp32} : !s loc("layer"("model.cpp":7:0))
    %stopped = ingot.stop_gradient %w : !s
    %factor = ingot.add %frozen, %stopped : !s
    %loss = ingot.mul %y, %factor : !s
    return %loss : !s
  }
}
