// RUN: sed 's/FROZEN/none/' %s | ingot-opt --ingot-frozen-weights \
// RUN:   | FileCheck %s --check-prefixes=CHECK,READ
// RUN: sed 's/FROZEN/bf16/' %s | ingot-opt --ingot-frozen-weights \
// RUN:   | FileCheck %s --check-prefixes=CHECK,ALL
// RUN: sed 's/FROZEN/f32/' %s | ingot-opt --ingot-frozen-weights \
// RUN:   | FileCheck %s --check-prefix=NONE

!v = tensor<4xf32>
!h = tensor<4xbf16>
!long = tensor<100000xf32>

// NONE-NOT: ingot.state {{.*}}bf16
module attributes {ingot.options = #ingot.options<precision = bf16, frozen = FROZEN,
    fp32_residuals = false, loss_scaling = false, fusion = true, buffer_reuse = true, device = cpu>} {
  // CHECK: @rounded : tensor<100000xbf16>
  // READ-NEXT: @exact : tensor<4xf32>
  // ALL-NEXT: @exact : tensor<4xbf16>
  // CHECK-NEXT: @island {fp32} : tensor<4xf32>
  // CHECK-NEXT: @trained : tensor<4xf32>
  ingot.state parameter @rounded : !long
  ingot.state parameter @exact : !v
  ingot.state parameter @island {fp32} : !v
  ingot.state parameter @trained : !v

  // CHECK-LABEL: func.func @"$initialize"()
  // CHECK: %[[FIRST:.*]] = ingot.cast %{{.*}} : tensor<100000xf32> -> tensor<100000xbf16>
  // CHECK-NEXT: ingot.write @rounded, %[[FIRST]]
  func.func @"$initialize"()
      attributes {ingot.entry = #ingot.entry<phase = initialize>} {
    %positions = ingot.iota : tensor<100000xi32>
    %first = ingot.cast %positions : tensor<100000xi32> -> !long
    ingot.write @rounded, %first : !long
    return
  }

  // CHECK-LABEL: func.func @step
  // CHECK-NEXT: %[[W:.*]] = ingot.read @rounded : tensor<100000xbf16>
  // CHECK: return %[[W]],
  func.func @step() -> (tensor<100000xbf16>, !v, !h, !h) {
    %w = ingot.read @rounded : !long
    %w16 = ingot.cast %w : !long -> tensor<100000xbf16>
    %e = ingot.read @exact : !v
    %y = ingot.exp %e : !v
    %i = ingot.read @island : !v
    %i16 = ingot.cast %i : !v -> !h
    %t = ingot.read @trained : !v
    %t16 = ingot.cast %t : !v -> !h
    ingot.write @trained, %y : !v
    return %w16, %y, %i16, %t16 : tensor<100000xbf16>, !v, !h, !h
  }

  // CHECK-LABEL: func.func @"$initialize/$rounded"() -> (tensor<65536xf32>
  // CHECK: ingot.read @"$piece"
}
