// RUN: ingot-opt %s --ingot-weight-copies | FileCheck %s --implicit-check-not=keeps_copy

!m = tensor<4x4xf32>
!h = tensor<4x4xbf16>

module attributes {ingot.options = #ingot.options<precision = bf16, frozen = none, fp32_residuals = false,
    loss_scaling = false, fusion = true, buffer_reuse = true, device = cpu>} {
  // CHECK: ingot.state copy @"$$copy/kept" {fill = 0.000000e+00 : f64, ingot.parameter = @kept} : tensor<4x4xbf16>
  ingot.state parameter @kept {ingot.keeps_copy} : !m
  ingot.state parameter @made : !m

  // CHECK-LABEL: func.func @accumulate
  // CHECK-NEXT: %[[COPY:.*]] = ingot.read @"$$copy/kept"
  // CHECK-NEXT: %[[MASTER:.*]] = ingot.read @made
  // CHECK-NEXT: %[[ONCE:.*]] = ingot.cast %[[MASTER]] :
  // CHECK-NEXT: %[[Y:.*]] = ingot.matmul %[[COPY]], %[[ONCE]]
  // CHECK-NEXT: %[[G:.*]] = ingot.matmul %[[Y]], %[[COPY]]
  // CHECK-NEXT: %[[AGAIN:.*]] = ingot.cast %[[MASTER]] {ingot.backward}
  // CHECK-NEXT: ingot.matmul %[[G]], %[[AGAIN]]
  func.func @accumulate() -> !h {
    %a = ingot.read @kept : !m
    %a16 = ingot.cast %a : !m -> !h
    %b = ingot.read @made : !m
    %b16 = ingot.cast %b : !m -> !h
    %y = ingot.matmul %a16, %b16 : (!h, !h) -> !h
    %g = ingot.matmul %y, %a16 {ingot.backward} : (!h, !h) -> !h
    %dx = ingot.matmul %g, %b16 {ingot.backward} : (!h, !h) -> !h
    return %dx : !h
  }

  // CHECK-LABEL: func.func @apply
  // CHECK-NEXT: ingot.write @kept, %arg0
  // CHECK-NEXT: %[[NEW:.*]] = ingot.cast %arg0
  // CHECK-NEXT: ingot.write @"$$copy/kept", %[[NEW]]
  func.func @apply(%new: !m) {
    ingot.write @kept, %new : !m
    return
  }
}
