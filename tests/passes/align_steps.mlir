// RUN: ingot-opt %s --ingot-align-steps --split-input-file | FileCheck %s

!token = tensor<i32>

// On a GPU, rows of 20 bytes become rows of 256, and those of 256 stay.
// CHECK-LABEL: @gpu
// CHECK: %[[PADDED:.*]] = ingot.concat %arg0, {{.*}} -> tensor<3x64xf32>
// CHECK: %[[ROW:.*]] = ingot.unstack {{.*}}, %[[PADDED]]
// CHECK: %[[X:.*]] = ingot.slice %[[ROW]] axis 0 from 0 : tensor<64xf32> -> tensor<5xf32>
// CHECK: %[[WHOLE:.*]] = ingot.unstack {{.*}}, %arg1
// CHECK: %[[OUT:.*]] = ingot.concat %[[X]], {{.*}} -> tensor<64xf32>
// CHECK: %[[ALL:.*]] = ingot.stack {{.*}}, %[[OUT]]
// CHECK: ingot.slice %[[ALL]] axis 1 from 0 : tensor<3x64xf32> -> tensor<3x5xf32>
// CHECK: ingot.stack {{.*}}, %[[WHOLE]]
module attributes {ingot.options = #ingot.options<precision = f32, frozen = none,
    fp32_residuals = false, loss_scaling = false, fusion = true, buffer_reuse = true, device = cuda>} {
  func.func @gpu(%xs: tensor<3x5xf32>, %ys: tensor<3x64xf32>) -> (tensor<3x5xf32>, tensor<3x64xf32>) {
    %s = ingot.scan 3 : () -> !token
    %x = ingot.unstack %s, %xs : (!token, tensor<3x5xf32>) -> tensor<5xf32>
    %y = ingot.unstack %s, %ys : (!token, tensor<3x64xf32>) -> tensor<64xf32>
    %end = ingot.end_scan %s () next () : (!token) -> !token
    %a = ingot.stack %end, %x : (!token, tensor<5xf32>) -> tensor<3x5xf32>
    %b = ingot.stack %end, %y : (!token, tensor<64xf32>) -> tensor<3x64xf32>
    return %a, %b : tensor<3x5xf32>, tensor<3x64xf32>
  }
}

// -----

!token = tensor<i32>

// CHECK-LABEL: @cpu
// CHECK-NOT: ingot.concat
func.func @cpu(%xs: tensor<3x5xf32>) -> tensor<3x5xf32> {
  %s = ingot.scan 3 : () -> !token
  %x = ingot.unstack %s, %xs : (!token, tensor<3x5xf32>) -> tensor<5xf32>
  %end = ingot.end_scan %s () next () : (!token) -> !token
  %all = ingot.stack %end, %x : (!token, tensor<5xf32>) -> tensor<3x5xf32>
  return %all : tensor<3x5xf32>
}
