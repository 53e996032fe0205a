// RUN: ingot-opt %s --ingot-expand-loss | FileCheck %s --implicit-check-not=1000x50257

!x = tensor<1000x8xbf16>
!w = tensor<50257x8xbf16>
!dw = tensor<50257x8xf32>
!loss = tensor<1000xf32>

// CHECK: ingot.matmul {{.*}} -> tensor<512x50257xbf16>
// CHECK: ingot.matmul {{.*}} -> tensor<512x8xbf16>
// CHECK: %[[FIRST:.*]] = ingot.matmul {{.*}} -> tensor<50257x8xf32>
// CHECK: ingot.matmul {{.*}} -> tensor<488x50257xbf16>
// CHECK: ingot.matmul {{.*}} -> tensor<488x8xbf16>
// CHECK: %[[SECOND:.*]] = ingot.matmul {{.*}} -> tensor<50257x8xf32>
// CHECK: ingot.add %[[FIRST]], %[[SECOND]]
func.func @chunks(%x: !x, %w: !w, %labels: tensor<1000xi32>, %g: !loss) -> (!x, !dw, !loss) {
  %r:4 = ingot.linear_cross_entropy_grad %x, %w, %labels, %g {ignored = -100 : si32}
      : (!x, !w, tensor<1000xi32>, !loss) -> (!x, !dw, tensor<50257xf32>, !loss)
  return %r#0, %r#1, %r#3 : !x, !dw, !loss
}

// CHECK-LABEL: @loss_alone
// CHECK-COUNT-2: ingot.matmul {{.*}} -> tensor<384x50257xf32>
// CHECK: ingot.matmul {{.*}} -> tensor<232x50257xf32>
func.func @loss_alone(%x: !x, %w: !w, %labels: tensor<1000xi32>) -> !loss {
  %r = ingot.linear_cross_entropy %x, %w, %labels {ignored = -100 : si32}
      : (!x, !w, tensor<1000xi32>) -> !loss
  return %r : !loss
}

// Any row-wise function of a head's logits runs in chunks, which may end inside a sequence.
// CHECK-LABEL: @any_loss
// CHECK: ingot.matmul {{.*}} -> tensor<384x50257xf32>
// CHECK: ingot.reduce max {{.*}} -> tensor<1x384x1xf32>
// CHECK: ingot.matmul {{.*}} -> tensor<232x50257xf32>
// CHECK: ingot.concat {{.*}} -> tensor<1x1000x1xf32>
func.func @any_loss(%x: !x, %w: tensor<8x50257xbf16>) -> tensor<2x500x1xf32>
    attributes {ingot.entry = #ingot.entry<phase = evaluate, step = "t">} {
  %logits = ingot.matmul %x, %w : (!x, tensor<8x50257xbf16>) -> tensor<1000x50257xf32>
  %rows = ingot.reshape %logits : tensor<1000x50257xf32> -> tensor<2x500x50257xf32>
  %r = ingot.reduce max %rows [2] : tensor<2x500x50257xf32> -> tensor<2x500x1xf32>
  return %r : tensor<2x500x1xf32>
}
