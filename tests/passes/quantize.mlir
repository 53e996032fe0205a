// RUN: ingot-opt %s --ingot-quantize | ingot-opt | FileCheck %s --implicit-check-not=ingot.quantized

!x = tensor<4x16xbf16>
!w = tensor<16x16xbf16>
!b = tensor<16xbf16>

// CHECK-LABEL: @layer
func.func @layer(%x: !x, %w: !w, %b: !b, %g: !x) -> (!x, !x, tensor<16x16xf32>) {
  // CHECK: ingot.reduce max {{.*}} [1] : tensor<4x16xf32>
  // CHECK: dense<4.480000e+02>
  // CHECK: %[[X_SCALE:.*]] = ingot.div
  // CHECK: %[[X_INVERSE:.*]] = ingot.div %{{.*}}, %[[X_SCALE]]
  // CHECK: %[[X:.*]] = ingot.cast {{.*}} -> tensor<4x16xf8E4M3FN>
  // CHECK: %[[W_SCALE:.*]] = ingot.div
  // CHECK: %[[W_INVERSE:.*]] = ingot.div %{{.*}}, %[[W_SCALE]]
  // CHECK: %[[W:.*]] = ingot.cast {{.*}} -> tensor<16x16xf8E4M3FN>
  // CHECK: ingot.matmul %[[X]], %[[W]] bias %arg2 scales %[[X_INVERSE]], %[[W_INVERSE]]
  %y = ingot.matmul %x, %w bias %b {ingot.quantized} : (!x, !w, !b) -> !x

  // CHECK: %[[X_TURNED:.*]] = ingot.transpose %[[X]]
  // CHECK: dense<5.734400e+04>
  // CHECK: %[[G:.*]] = ingot.cast {{.*}} -> tensor<4x16xf8E5M2>
  // CHECK: ingot.matmul %[[X_TURNED]], %[[G]] scales %[[X_INVERSE]], %[[G_INVERSE:[0-9]+]]
  %xt = ingot.transpose %x [1, 0] {ingot.backward, ingot.quantized} : !x -> tensor<16x4xbf16>
  %dw = ingot.matmul %xt, %g {ingot.backward, ingot.quantized} : (tensor<16x4xbf16>, !x) -> tensor<16x16xf32>

  // The weight rounds again, with no second maximum.
  // CHECK-NOT: ingot.reduce
  // CHECK: %[[W_AGAIN:.*]] = ingot.cast {{.*}} {ingot.backward} {{.*}} -> tensor<16x16xf8E4M3FN>
  // CHECK: %[[W_TURNED:.*]] = ingot.transpose %[[W_AGAIN]]
  // CHECK: ingot.matmul %[[G]], %[[W_TURNED]] scales %[[G_INVERSE]], %[[W_INVERSE]]
  %wt = ingot.transpose %w [1, 0] {ingot.backward, ingot.quantized} : !w -> !w
  %dx = ingot.matmul %g, %wt {ingot.backward, ingot.quantized} : (!x, !w) -> !x
  return %y, %dx, %dw : !x, !x, tensor<16x16xf32>
}
