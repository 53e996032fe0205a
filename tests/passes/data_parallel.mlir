// RUN: ingot-opt %s --ingot-data-parallel | FileCheck %s
// RUN: ingot-opt %s --ingot-data-parallel --ingot-fusion --ingot-schedule \
// RUN:   | FileCheck %s --check-prefix=SCHEDULE

!w = tensor<6x8xf32>
!h = tensor<6x8xbf16>

module attributes {ingot.mesh = #ingot.mesh<data = 2, expert = 1, tensor = 1>,
    ingot.parallelism = #ingot.parallelism<zero = 3, sequence_parallel = false, native_reduction = false, bucket_bytes = 0>} {
  // Three blocks of 16 make two shards of two blocks.
  // CHECK: parameter @w {ingot.sharding = #ingot.sharding<shape = [6, 8], splits = [<mesh_axes = data, axis = flat, segments = [48], unit = 16, padded = false>], partial = none>} : tensor<32xf32>
  ingot.state parameter @w : !w
  // CHECK: gradient @g {{.*}} : tensor<32xf32>
  ingot.state gradient @g {step = "t", ingot.parameter = @w} : !w
  // CHECK: parameter @whole {ingot.unsharded} : tensor<6x8xf32>
  ingot.state parameter @whole {ingot.unsharded} : !w

  // CHECK-LABEL: @"$t/accumulate"
  // CHECK: ingot.all_gather %{{.*}} over data {ingot.prefetched} : tensor<32xbf16>
  // CHECK: ingot.exp
  // CHECK: ingot.all_gather {{.*}} {ingot.backward, ingot.prefetched} : tensor<32xbf16>
  // CHECK: %[[ZERO:.*]] = ingot.constant {{.*}}dense<-0.0
  // CHECK: %[[START:.*]] = ingot.select %{{.*}}, %[[ZERO]]
  // CHECK: %[[SUM:.*]] = ingot.ordered_sum %{{.*}} onto %[[START]] over data {{.*}} : tensor<2x32xf32>, tensor<32xf32>
  // CHECK: ingot.write @g, %[[SUM]] : tensor<32xf32>

  // The second gather starts before the kernel that needs the first.
  // SCHEDULE-LABEL: @"$t/accumulate"
  // SCHEDULE-COUNT-2: ingot.all_gather
  // SCHEDULE: ingot.exp
  // SCHEDULE: ingot.ordered_sum
  func.func @"$t/accumulate"(%first: tensor<i1>) -> !w
      attributes {ingot.entry = #ingot.entry<phase = accumulate, step = "t">} {
    %w = ingot.read @w : !w
    %rounded = ingot.cast %w : !w -> !h
    %wide = ingot.cast %rounded : !h -> !w
    %y = ingot.exp %wide : !w
    %dw = ingot.mul %y, %wide {ingot.backward} : !w
    ingot.accumulate @g, %dw first %first : !w, tensor<i1>
    return %y : !w
  }

  // An elementwise update needs no gather; only the sums of blocks travel.
  // CHECK-LABEL: @"$t/apply"
  // CHECK-NOT: ingot.all_gather
  // CHECK: ingot.reduce sum {{.*}} tensor<2x16xf32>
  // CHECK: ingot.all_gather {{.*}} -> tensor<2x2xf32>
  // CHECK-NOT: ingot.all_gather
  // CHECK: ingot.sub {{.*}} : tensor<32xf32>
  // CHECK-NOT: ingot.all_gather
  func.func @"$t/apply"() -> tensor<3xf32>
      attributes {ingot.entry = #ingot.entry<phase = apply, step = "t">} {
    %w = ingot.read @w : !w
    %g = ingot.read @g : !w
    %sums = ingot.block_sums %g of 16 : !w -> tensor<3xf32>
    %new = ingot.sub %w, %g : !w
    ingot.write @w, %new : !w
    return %sums : tensor<3xf32>
  }
}
