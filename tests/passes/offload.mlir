// RUN: ingot-opt %s --split-input-file --ingot-offload | FileCheck %s

!w = tensor<8x8xf32>
!h = tensor<8x8xbf16>

// A weight is rounded on the host, and comes once for each pass. Its gradient is added there.
// CHECK: ingot.state parameter @w {ingot.host}
// CHECK: ingot.state parameter @gate {ingot.unsharded}
// CHECK-LABEL: func.func @accumulate
// CHECK: %[[H:.*]] = ingot.cast {{.*}} {ingot.host}
// CHECK: %[[FORWARD:.*]] = ingot.transfer %[[H]] :
// CHECK: ingot.matmul %arg0, %[[FORWARD]]
// CHECK: %[[BACKWARD:.*]] = ingot.transfer %[[H]] {ingot.backward}
// CHECK: %[[DW:.*]] = ingot.matmul {{.*}}, %[[BACKWARD]]
// CHECK: %[[DOWN:.*]] = ingot.transfer %[[DW]] {ingot.host}
// CHECK: %[[SUM:.*]] = ingot.add {{.*}}, %[[DOWN]] {ingot.host}
// CHECK: ingot.write @g, %[[SUM]]
module attributes {ingot.options = #ingot.options<precision = f32, frozen = none, fp32_residuals = false,
    loss_scaling = false, fusion = true, buffer_reuse = true, device = cuda>,
  ingot.offload = #ingot.offload<optimizer = false, gradients = true, parameters = true, activations = false>} {
  ingot.state parameter @w : !w
  ingot.state parameter @gate {ingot.unsharded} : !w
  ingot.state gradient @g {ingot.parameter = @w} : !w
  func.func @accumulate(%x: !h) {
    %w = ingot.read @w : !w
    %h = ingot.cast %w : !w -> !h
    %y = ingot.matmul %x, %h : (!h, !h) -> !h
    %dw = ingot.matmul %y, %h {ingot.backward} : (!h, !h) -> !w
    %g = ingot.read @g : !w
    %sum = ingot.add %g, %dw : !w
    ingot.write @g, %sum : !w
    return
  }
}

// -----

!w = tensor<64xf32>

// An exponential has other bits on the host, so it stays. Scalars stay too.
// CHECK: ingot.state optimizer @m {ingot.host}
// CHECK: ingot.state optimizer @t :
// CHECK-LABEL: func.func @update
// CHECK: %[[E:.*]] = ingot.exp %{{[0-9]+}} :
// CHECK: %[[DOWN:.*]] = ingot.transfer %[[E]] {ingot.host}
// CHECK: ingot.broadcast {{.*}} {ingot.host}
// CHECK: ingot.fma {{.*}}, %[[DOWN]] {ingot.host}
module attributes {ingot.options = #ingot.options<precision = f32, frozen = none, fp32_residuals = false,
    loss_scaling = false, fusion = true, buffer_reuse = true, device = cuda>,
  ingot.offload = #ingot.offload<optimizer = true, gradients = false, parameters = false, activations = false>} {
  ingot.state parameter @w : !w
  ingot.state optimizer @m : !w
  ingot.state optimizer @t : tensor<1xf32>
  func.func @update() {
    %w = ingot.read @w : !w
    %e = ingot.exp %w : !w
    %m = ingot.read @m : !w
    %t = ingot.read @t : tensor<1xf32>
    %decay = ingot.broadcast %t : tensor<1xf32> -> !w
    %next = ingot.fma %m, %decay, %e : !w
    ingot.write @m, %next : !w
    return
  }
}

// -----

!w = tensor<64xf32>

// One tensor goes up, where one would have gone down and another up.
// CHECK-LABEL: func.func @descend
// CHECK: %[[UP:.*]] = ingot.transfer %{{[0-9]+}} :
// CHECK: ingot.sub %{{[0-9]+}}, %[[UP]] :
module attributes {ingot.options = #ingot.options<precision = f32, frozen = none, fp32_residuals = false,
    loss_scaling = false, fusion = true, buffer_reuse = true, device = cuda>,
  ingot.offload = #ingot.offload<optimizer = false, gradients = true, parameters = false, activations = false>} {
  ingot.state parameter @w : !w
  ingot.state gradient @g {ingot.parameter = @w} : !w
  func.func @descend() {
    %w = ingot.read @w : !w
    %g = ingot.read @g : !w
    %next = ingot.sub %w, %g : !w
    ingot.write @w, %next : !w
    return
  }
}

// -----

// A CPU has one memory.
// CHECK: ingot.state optimizer @here :
module attributes {ingot.offload = #ingot.offload<optimizer = true, gradients = false, parameters = false, activations = false>} {
  ingot.state optimizer @here : tensor<64xf32>
}
