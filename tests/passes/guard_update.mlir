// RUN: ingot-opt %s --ingot-guard-update | FileCheck %s

!w = tensor<40000xf32>

module {
  ingot.state parameter @w : !w
  ingot.state gradient @g {step = "t", ingot.parameter = @w} : !w

  // CHECK: ingot.block_sums %{{.*}} of 128 : tensor<40000xf32> -> tensor<313xf32>
  // CHECK: %[[NORM:.*]] = ingot.sqrt
  // CHECK: %[[FINITE:.*]] = ingot.compare lt %[[NORM]]
  // CHECK: ingot.write @"$t/report/grad_norm", %[[NORM]]
  // CHECK: %[[W:.*]] = ingot.read @w
  // CHECK: %[[G:.*]] = ingot.read @g
  // CHECK: %[[CLIPPED:.*]] = ingot.mul %[[G]]
  // CHECK: %[[NEW:.*]] = ingot.sub %[[W]], %[[CLIPPED]]
  // CHECK: %[[OLD:.*]] = ingot.read @w
  // CHECK: ingot.reshape %[[FINITE]]
  // CHECK: %[[GUARDED:.*]] = ingot.select %{{.*}}, %[[NEW]], %[[OLD]]
  // CHECK: ingot.write @w, %[[GUARDED]]
  func.func @"$t/apply"()
      attributes {ingot.entry = #ingot.entry<phase = apply, step = "t">} {
    %w = ingot.read @w : !w
    %g = ingot.read @g : !w
    %new = ingot.sub %w, %g : !w
    ingot.write @w, %new : !w
    return
  }
}
