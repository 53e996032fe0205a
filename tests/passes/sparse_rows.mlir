// RUN: ingot-opt %s --ingot-sparse-rows | FileCheck %s --implicit-check-not=ingot.accumulate

!w = tensor<20000x8xf32>
!ids = tensor<16xi32>
!rows = tensor<16x8xf32>

// CHECK: Updates only the rows of w that a step looks up.
module {
  // CHECK: ingot.state cache @"g/$count" {fill = 2.000100e+04 : f64} : tensor<i32>
  ingot.state parameter @w : !w
  ingot.state gradient @g {step = "t", ingot.parameter = @w} : !w

  // CHECK-LABEL: func.func @"$t/accumulate"
  // CHECK: ingot.scatter_add {{.*}} -> tensor<16x8xf32>
  // CHECK: %[[SUM:.*]] = ingot.put_rows
  // CHECK-NEXT: ingot.write @g, %[[SUM]]
  // CHECK: %[[LIST:.*]] = ingot.update_slice
  // CHECK-NEXT: ingot.write @"g/$list", %[[LIST]]
  func.func @"$t/accumulate"(%ids: !ids, %d: !rows, %first: tensor<i1>)
      attributes {ingot.entry = #ingot.entry<phase = accumulate, step = "t">} {
    %zeros = ingot.constant dense<0.0> : !w
    %g = ingot.scatter_add %zeros, %ids, %d : (!w, !ids, !rows) -> !w
    ingot.accumulate @g, %g first %first : !w, tensor<i1>
    return
  }

  // CHECK-LABEL: func.func @"$t/apply"
  // CHECK: ingot.update_rows {{.*}} {group = 1 : i64} {{.*}} -> tensor<20032x1xf32>
  // CHECK: ingot.update_rows {{.*}} {group = 64 : i64} {{.*}} -> tensor<313x1xf32>
  // CHECK: %[[NEW:.*]] = ingot.update_rows {{.*}} -> tensor<20000x8xf32>
  // CHECK-NEXT: ingot.write @w, %[[NEW]]
  func.func @"$t/apply"() -> tensor<313xf32>
      attributes {ingot.entry = #ingot.entry<phase = apply, step = "t">} {
    %w = ingot.read @w : !w
    %g = ingot.read @g : !w
    %squares = ingot.mul %g, %g : !w
    %rows = ingot.block_sums %squares of 8 : !w -> tensor<20000xf32>
    %blocks = ingot.block_sums %rows of 64 : tensor<20000xf32> -> tensor<313xf32>
    %new = ingot.sub %w, %g : !w
    ingot.write @w, %new : !w
    return %blocks : tensor<313xf32>
  }

  // CHECK-LABEL: func.func @"$t/count"
  // CHECK: ingot.write @g,
  // CHECK: ingot.write @"g/$count",
}
