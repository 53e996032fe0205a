// RUN: ingot-opt %s --ingot-merge-loss | FileCheck %s

!x = tensor<4x2xf32>
!w = tensor<9x2xf32>
!ids = tensor<4xi32>
!loss = tensor<4xf32>

// CHECK-LABEL: @merged
// CHECK-NEXT: %[[LOSS:[a-z]+]] = ingot.linear_cross_entropy_grad
// CHECK-NEXT: ingot.exp %[[LOSS]]
func.func @merged(%x: !x, %w: !w, %labels: !ids, %g: !loss) -> (!loss, !x) {
  %loss = ingot.linear_cross_entropy %x, %w, %labels {ignored = 0 : si32} : (!x, !w, !ids) -> !loss
  %used = ingot.exp %loss : !loss
  %grad:4 = ingot.linear_cross_entropy_grad %x, %w, %labels, %g {ignored = 0 : si32}
      : (!x, !w, !ids, !loss) -> (!x, !w, tensor<9xf32>, !loss)
  return %used, %grad#0 : !loss, !x
}

// CHECK-LABEL: @gradient_needs_the_loss
// CHECK-NEXT: %[[LOSS:.*]] = ingot.linear_cross_entropy %
// CHECK-NEXT: ingot.exp %[[LOSS]]
func.func @gradient_needs_the_loss(%x: !x, %w: !w, %labels: !ids) -> !x {
  %loss = ingot.linear_cross_entropy %x, %w, %labels {ignored = 0 : si32} : (!x, !w, !ids) -> !loss
  %g = ingot.exp %loss : !loss
  %grad:4 = ingot.linear_cross_entropy_grad %x, %w, %labels, %g {ignored = 0 : si32}
      : (!x, !w, !ids, !loss) -> (!x, !w, tensor<9xf32>, !loss)
  return %grad#0 : !x
}
