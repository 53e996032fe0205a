// RUN: ingot-opt %s --ingot-check-indices | FileCheck %s

!table = tensor<9x2xf32>
!rows = tensor<6x2xf32>

// Two lookups with the same indices and limit share one check.
// CHECK-LABEL: @lookup
// CHECK-SAME: ingot.check = #ingot.check<input = "ids", shape = [2, 3], limit = 9, location =
// CHECK-NOT: ingot.check
// CHECK: ingot.reduce min
// CHECK-NOT: ingot.reduce min
func.func @lookup(%a: !table, %b: !table, %ids: tensor<2x3xi32> {ingot.name = "ids"})
    -> (!rows, !rows) {
  %flat = ingot.reshape %ids : tensor<2x3xi32> -> tensor<6xi32>
  %x = ingot.gather %a, %flat : (!table, tensor<6xi32>) -> !rows
  %y = ingot.gather %b, %flat : (!table, tensor<6xi32>) -> !rows
  return %x, %y : !rows, !rows
}
