// RUN: ingot-opt %s --split-input-file --ingot-library-attention | FileCheck %s

// The scores' gradients take exactly 4 GiB.
// CHECK: a workspace of 4 GiB for that
// CHECK-LABEL: @largest
// CHECK: ingot.attention_grad {{.*}} out %
!x = tensor<1x8192x32x128xbf16>
!byHead = tensor<1x32x8192xf32>
!byQuery = tensor<1x8192x32xf32>
module attributes {ingot.library_heads = 128} {
  func.func @largest(%x: !x, %terms: tensor<1x8192x32x128xf32>) -> !x {
    %y:3 = ingot.attention %x, %x, %x {scale = 1.0 : f32, causal = true, dropout = 0.0 : f32}
        : (!x, !x, !x) -> (!x, !byHead, !byHead)
    %lse = ingot.transpose %y#1 [0, 2, 1] : !byHead -> !byQuery
    %max = ingot.transpose %y#2 [0, 2, 1] : !byHead -> !byQuery
    %sum = ingot.reduce sum %terms [3] : tensor<1x8192x32x128xf32> -> tensor<1x8192x32x1xf32>
    %delta = ingot.reshape %sum : tensor<1x8192x32x1xf32> -> !byQuery
    %d:4 = ingot.attention_grad %x, %x, %x, %x, %lse, %max, %delta
        {scale = 1.0 : f32, causal = true, dropout = 0.0 : f32}
        : (!x, !x, !x, !x, !byQuery, !byQuery, !byQuery) -> (!x, !x, !x, tensor<1x32x8192x8192xf32>)
    return %d#0 : !x
  }
}

// -----

// One more query.
// CHECK-LABEL: @too_long
// CHECK-NOT: {{ }}out %
!x = tensor<1x8193x32x128xbf16>
!byHead = tensor<1x32x8193xf32>
!byQuery = tensor<1x8193x32xf32>
module attributes {ingot.library_heads = 128} {
  func.func @too_long(%x: !x, %terms: tensor<1x8193x32x128xf32>) -> !x {
    %y:3 = ingot.attention %x, %x, %x {scale = 1.0 : f32, causal = true, dropout = 0.0 : f32}
        : (!x, !x, !x) -> (!x, !byHead, !byHead)
    %lse = ingot.transpose %y#1 [0, 2, 1] : !byHead -> !byQuery
    %max = ingot.transpose %y#2 [0, 2, 1] : !byHead -> !byQuery
    %sum = ingot.reduce sum %terms [3] : tensor<1x8193x32x128xf32> -> tensor<1x8193x32x1xf32>
    %delta = ingot.reshape %sum : tensor<1x8193x32x1xf32> -> !byQuery
    %d:4 = ingot.attention_grad %x, %x, %x, %x, %lse, %max, %delta
        {scale = 1.0 : f32, causal = true, dropout = 0.0 : f32}
        : (!x, !x, !x, !x, !byQuery, !byQuery, !byQuery) -> (!x, !x, !x, tensor<1x32x8193x8193xf32>)
    return %d#0 : !x
  }
}

// -----

// cuDNN takes no expression for a mask.
// CHECK-LABEL: @masked
// CHECK-NOT: {{ }}out %
!x = tensor<1x64x2x64xbf16>
!byHead = tensor<1x2x64xf32>
!byQuery = tensor<1x64x2xf32>
!mask = tensor<1x2x64x64xi1>
module attributes {ingot.library_heads = 128} {
  func.func @masked(%x: !x, %terms: tensor<1x64x2x64xf32>, %mask: !mask) -> !x {
    %y:3 = ingot.attention %x, %x, %x mask %mask {scale = 1.0 : f32, causal = true, dropout = 0.0 : f32}
        : (!x, !x, !x, !mask) -> (!x, !byHead, !byHead)
    %lse = ingot.transpose %y#1 [0, 2, 1] : !byHead -> !byQuery
    %max = ingot.transpose %y#2 [0, 2, 1] : !byHead -> !byQuery
    %sum = ingot.reduce sum %terms [3] : tensor<1x64x2x64xf32> -> tensor<1x64x2x1xf32>
    %delta = ingot.reshape %sum : tensor<1x64x2x1xf32> -> !byQuery
    %d:4 = ingot.attention_grad %x, %x, %x, %x, %lse, %max, %delta mask %mask
        {scale = 1.0 : f32, causal = true, dropout = 0.0 : f32}
        : (!x, !x, !x, !x, !byQuery, !byQuery, !byQuery, !mask) -> (!x, !x, !x, tensor<1x2x64x64xf32>)
    return %d#0 : !x
  }
}

// -----

// Nor heads that are wider than the GPU allows.
// CHECK-LABEL: @too_wide
// CHECK-NOT: {{ }}out %
!x = tensor<1x64x2x136xbf16>
!byHead = tensor<1x2x64xf32>
!byQuery = tensor<1x64x2xf32>
module attributes {ingot.library_heads = 128} {
  func.func @too_wide(%x: !x, %terms: tensor<1x64x2x136xf32>) -> !x {
    %y:3 = ingot.attention %x, %x, %x {scale = 1.0 : f32, causal = true, dropout = 0.0 : f32}
        : (!x, !x, !x) -> (!x, !byHead, !byHead)
    %lse = ingot.transpose %y#1 [0, 2, 1] : !byHead -> !byQuery
    %max = ingot.transpose %y#2 [0, 2, 1] : !byHead -> !byQuery
    %sum = ingot.reduce sum %terms [3] : tensor<1x64x2x136xf32> -> tensor<1x64x2x1xf32>
    %delta = ingot.reshape %sum : tensor<1x64x2x1xf32> -> !byQuery
    %d:4 = ingot.attention_grad %x, %x, %x, %x, %lse, %max, %delta
        {scale = 1.0 : f32, causal = true, dropout = 0.0 : f32}
        : (!x, !x, !x, !x, !byQuery, !byQuery, !byQuery) -> (!x, !x, !x, tensor<1x2x64x64xf32>)
    return %d#0 : !x
  }
}

// -----

// Nor a window.
// CHECK-LABEL: @window
// CHECK-NOT: {{ }}out %
!x = tensor<1x64x2x128xbf16>
!byHead = tensor<1x2x64xf32>
!byQuery = tensor<1x64x2xf32>
module attributes {ingot.library_heads = 128} {
  func.func @window(%x: !x, %terms: tensor<1x64x2x128xf32>) -> !x {
    %y:3 = ingot.attention %x, %x, %x
        {scale = 1.0 : f32, causal = true, dropout = 0.0 : f32, window = 8}
        : (!x, !x, !x) -> (!x, !byHead, !byHead)
    %lse = ingot.transpose %y#1 [0, 2, 1] : !byHead -> !byQuery
    %max = ingot.transpose %y#2 [0, 2, 1] : !byHead -> !byQuery
    %sum = ingot.reduce sum %terms [3] : tensor<1x64x2x128xf32> -> tensor<1x64x2x1xf32>
    %delta = ingot.reshape %sum : tensor<1x64x2x1xf32> -> !byQuery
    %d:4 = ingot.attention_grad %x, %x, %x, %x, %lse, %max, %delta
        {scale = 1.0 : f32, causal = true, dropout = 0.0 : f32, window = 8}
        : (!x, !x, !x, !x, !byQuery, !byQuery, !byQuery) -> (!x, !x, !x, tensor<1x2x64x64xf32>)
    return %d#0 : !x
  }
}

// -----

// Nor a soft cap.
// CHECK-LABEL: @softcap
// CHECK-NOT: {{ }}out %
!x = tensor<1x64x2x128xbf16>
!byHead = tensor<1x2x64xf32>
!byQuery = tensor<1x64x2xf32>
module attributes {ingot.library_heads = 128} {
  func.func @softcap(%x: !x, %terms: tensor<1x64x2x128xf32>) -> !x {
    %y:3 = ingot.attention %x, %x, %x
        {scale = 1.0 : f32, causal = true, dropout = 0.0 : f32, softcap = 9.0 : f32}
        : (!x, !x, !x) -> (!x, !byHead, !byHead)
    %lse = ingot.transpose %y#1 [0, 2, 1] : !byHead -> !byQuery
    %max = ingot.transpose %y#2 [0, 2, 1] : !byHead -> !byQuery
    %sum = ingot.reduce sum %terms [3] : tensor<1x64x2x128xf32> -> tensor<1x64x2x1xf32>
    %delta = ingot.reshape %sum : tensor<1x64x2x1xf32> -> !byQuery
    %d:4 = ingot.attention_grad %x, %x, %x, %x, %lse, %max, %delta
        {scale = 1.0 : f32, causal = true, dropout = 0.0 : f32, softcap = 9.0 : f32}
        : (!x, !x, !x, !x, !byQuery, !byQuery, !byQuery) -> (!x, !x, !x, tensor<1x2x64x64xf32>)
    return %d#0 : !x
  }
}
