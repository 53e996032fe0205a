// RUN: ingot-opt %s --split-input-file --verify-diagnostics --ingot-tensor-parallel | FileCheck %s

// A column- and a row-parallel product: one sum, in f32, and then the bias and the rounding.
// CHECK: ingot.state parameter @up {ingot.sharding = #ingot.sharding<shape = [16, 64], splits = [<mesh_axes = tensor, axis = 1, segments = [64], unit = 1, padded = false>], partial = none>{{.*}} : tensor<16x32xf32>
// CHECK-LABEL: @pair
// CHECK: %[[H:.*]] = ingot.matmul %arg0, {{.*}} -> tensor<8x32xbf16>
// CHECK: %[[TERM:.*]] = ingot.matmul %[[H]], {{.*}} -> tensor<8x16xf32>
// CHECK: %[[SUM:.*]] = ingot.all_reduce sum %[[TERM]] over tensor
// CHECK: %[[BIASED:.*]] = ingot.add %[[SUM]]
// CHECK: ingot.cast %[[BIASED]] : tensor<8x16xf32> -> tensor<8x16xbf16>
module attributes {ingot.mesh = #ingot.mesh<data = 1, expert = 1, tensor = 2>} {
  ingot.state parameter @up {ingot.split = #ingot.split<mesh_axes = tensor, axis = 1, segments = [64], unit = 1, padded = false>} : tensor<16x64xf32>
  ingot.state parameter @down {ingot.split = #ingot.split<mesh_axes = tensor, axis = 0, segments = [64], unit = 1, padded = false>} : tensor<64x16xf32>
  func.func @pair(%x: tensor<8x16xbf16>, %bias: tensor<16xbf16>) -> tensor<8x16xbf16> {
    %up = ingot.read @up : tensor<16x64xf32>
    %up16 = ingot.cast %up : tensor<16x64xf32> -> tensor<16x64xbf16>
    %down = ingot.read @down : tensor<64x16xf32>
    %down16 = ingot.cast %down : tensor<64x16xf32> -> tensor<64x16xbf16>
    %h = ingot.matmul %x, %up16 : (tensor<8x16xbf16>, tensor<16x64xbf16>) -> tensor<8x64xbf16>
    %y = ingot.matmul %h, %down16 bias %bias : (tensor<8x64xbf16>, tensor<64x16xbf16>, tensor<16xbf16>) -> tensor<8x16xbf16>
    return %y : tensor<8x16xbf16>
  }
}

// -----

// Under sequence parallelism the backward pass gathers for itself, and in 16 bits.
// CHECK-LABEL: @sequence
// CHECK: ingot.reduce_scatter {{.*}} -> tensor<1x4x16xf32>
// CHECK: %[[PART:.*]] = ingot.cast {{.*}} -> tensor<4x16xbf16>
// CHECK: ingot.all_gather %[[PART]] over tensor : tensor<4x16xbf16>
// CHECK: ingot.all_gather %[[PART]] over tensor {ingot.backward} : tensor<4x16xbf16>
module attributes {ingot.mesh = #ingot.mesh<data = 1, expert = 1, tensor = 2>,
    ingot.parallelism = #ingot.parallelism<zero = 0, sequence_parallel = true, native_reduction = false, bucket_bytes = 0>} {
  ingot.state parameter @w {ingot.split = #ingot.split<mesh_axes = tensor, axis = 0, segments = [16], unit = 1, padded = false>} : tensor<16x16xf32>
  func.func @sequence(%x: tensor<8x16xf32>) -> (tensor<8x16xf32>, tensor<8x16xf32>) {
    %w = ingot.read @w : tensor<16x16xf32>
    %y = ingot.matmul %x, %w : (tensor<8x16xf32>, tensor<16x16xf32>) -> tensor<8x16xf32>
    %narrow = ingot.cast %y : tensor<8x16xf32> -> tensor<8x16xbf16>
    %wide = ingot.cast %narrow : tensor<8x16xbf16> -> tensor<8x16xf32>
    %columns = ingot.transpose %w [1, 0] : tensor<16x16xf32> -> tensor<16x16xf32>
    %z = ingot.matmul %wide, %columns : (tensor<8x16xf32>, tensor<16x16xf32>) -> tensor<8x16xf32>
    %again = ingot.matmul %wide, %columns {ingot.backward} : (tensor<8x16xf32>, tensor<16x16xf32>) -> tensor<8x16xf32>
    return %z, %again : tensor<8x16xf32>, tensor<8x16xf32>
  }
}

// -----

// Padding takes no part in a reduction, and a slice across the cut needs the whole.
// CHECK-LABEL: @padded
// CHECK: %[[W:.*]] = ingot.read @w : tensor<2xf32>
// CHECK: %[[LEAST:.*]] = ingot.constant dense<0xFF800000>
// CHECK: %[[MASKED:.*]] = ingot.select %{{.*}}, %[[W]], %[[LEAST]]
// CHECK: %[[OWN:.*]] = ingot.reduce max %[[MASKED]]
// CHECK: ingot.all_reduce max %[[OWN]]
// CHECK: ingot.all_gather %[[W]]
module attributes {ingot.mesh = #ingot.mesh<data = 1, expert = 1, tensor = 2>} {
  ingot.state parameter @w {ingot.split = #ingot.split<mesh_axes = tensor, axis = 0, segments = [3], unit = 1, padded = true>} : tensor<3xf32>
  func.func @padded() -> (tensor<1xf32>, tensor<2xf32>) {
    %w = ingot.read @w : tensor<3xf32>
    %greatest = ingot.reduce max %w [0] : tensor<3xf32> -> tensor<1xf32>
    %last = ingot.slice %w axis 0 from 1 : tensor<3xf32> -> tensor<2xf32>
    return %greatest, %last : tensor<1xf32>, tensor<2xf32>
  }
}

// -----

module attributes {ingot.mesh = #ingot.mesh<data = 1, expert = 1, tensor = 2>} {
  // expected-error @below {{a tensor parallelism of 2 does not divide the 3 heads of 'w'}}
  ingot.state parameter @w {ingot.split = #ingot.split<mesh_axes = tensor, axis = 0, segments = [12], unit = 4, padded = false>} : tensor<12xf32>
}
