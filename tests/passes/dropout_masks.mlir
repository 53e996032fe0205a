// RUN: ingot-opt %s --ingot-dropout-masks | FileCheck %s --implicit-check-not=keeps_mask

!x = tensor<1x70x2x8xbf16>
!byHead = tensor<1x2x70xf32>
!byQuery = tensor<1x70x2xf32>
!scores = tensor<1x2x70x70xf32>
!stream = tensor<4xi32>
!site = tensor<2xi32>

// Two marked gradients share one mask, and the third draws its own.
// CHECK: Keeps 2.188 KiB of attention's dropout masks
// CHECK: %[[KEPT:[a-z_0-9]*]] = ingot.attention {{.*}} tensor<1x2x2x70x2xi32>)
// CHECK-COUNT-2: ingot.attention_grad {{.*}} kept %[[KEPT]]
// CHECK-NOT: kept %
func.func @three(%x: !x, %delta: !byQuery, %stream: !stream, %site: !site) -> (!x, !x, !x) {
  %y:3 = ingot.attention %x, %x, %x random %stream, %site
      {scale = 1.0 : f32, causal = true, dropout = 0.5 : f32}
      : (!x, !x, !x, !stream, !site) -> (!x, !byHead, !byHead)
  %lse = ingot.transpose %y#1 [0, 2, 1] : !byHead -> !byQuery
  %max = ingot.transpose %y#2 [0, 2, 1] : !byHead -> !byQuery
  %a:4 = ingot.attention_grad %x, %x, %x, %x, %lse, %max, %delta random %stream, %site
      {scale = 1.0 : f32, causal = true, dropout = 0.5 : f32, ingot.keeps_mask}
      : (!x, !x, !x, !x, !byQuery, !byQuery, !byQuery, !stream, !site) -> (!x, !x, !x, !scores)
  %b:4 = ingot.attention_grad %x, %x, %x, %a#0, %lse, %max, %delta random %stream, %site
      {scale = 1.0 : f32, causal = true, dropout = 0.5 : f32, ingot.keeps_mask}
      : (!x, !x, !x, !x, !byQuery, !byQuery, !byQuery, !stream, !site) -> (!x, !x, !x, !scores)
  %c:4 = ingot.attention_grad %x, %x, %x, %b#0, %lse, %max, %delta random %stream, %site
      {scale = 1.0 : f32, causal = true, dropout = 0.5 : f32}
      : (!x, !x, !x, !x, !byQuery, !byQuery, !byQuery, !stream, !site) -> (!x, !x, !x, !scores)
  return %a#0, %b#0, %c#0 : !x, !x, !x
}
