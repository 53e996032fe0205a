// RUN: ingot-opt %s --ingot-expert-parallel | FileCheck %s --implicit-check-not=all_gather

!x = tensor<4x6x8xf32>
!w = tensor<4x8x8xf32>

module attributes {ingot.mesh = #ingot.mesh<data = 1, expert = 2, tensor = 1>} {
  // CHECK: parameter @w {{.*}}<mesh_axes = expert, axis = 0, segments = [4],{{.*}} : tensor<2x8x8xf32>
  ingot.state parameter @w {ingot.experts = 4} : !w
  // CHECK: gradient @g {{.*}} : tensor<2x8x8xf32>
  ingot.state gradient @g {ingot.experts = 4} : !w
  ingot.state control @"$random_stream" : tensor<4xi32>

  // A rank draws only its own experts' numbers, at their positions in the whole.
  // CHECK-LABEL: @initialize
  // CHECK: ingot.random %{{.*}}, %{{.*}}, %{{.*}} -> tensor<2x8x8xf32>
  func.func @initialize() {
    %stream = ingot.read @"$random_stream" : tensor<4xi32>
    %site = ingot.constant dense<[1, 2]> : tensor<2xi32>
    %first = ingot.random %stream, %site : (tensor<4xi32>, tensor<2xi32>) -> !w
    ingot.write @w, %first : !w
    return
  }

  // CHECK-LABEL: @forward
  // CHECK: ingot.all_to_all %arg0 over expert
  // CHECK: ingot.matmul {{.*}} : (tensor<2x12x8xf32>, tensor<2x8x8xf32>) -> tensor<2x12x8xf32>
  // CHECK: ingot.tanh %{{[0-9]+}} :
  // CHECK: ingot.all_to_all
  // CHECK: ingot.exp
  func.func @forward(%x: !x) -> !x {
    %w = ingot.read @w : !w
    %h = ingot.matmul %x, %w {ingot.experts = 4} : (!x, !w) -> !x
    %y = ingot.tanh %h {ingot.experts = 4} : !x
    %z = ingot.exp %y : !x
    return %z : !x
  }

  // One product sums over the tokens of both micro-batches.
  // CHECK-LABEL: @backward
  // CHECK: ingot.matmul {{.*}} : (tensor<2x8x12xf32>, tensor<2x12x8xf32>) -> tensor<2x8x8xf32>
  // CHECK-NOT: ingot.all_to_all
  // CHECK: ingot.accumulate @g, {{.*}} : tensor<2x8x8xf32>
  func.func @backward(%x: !x, %dy: !x, %first: tensor<i1>) {
    %t = ingot.transpose %x [0, 2, 1] {ingot.experts = 4} : !x -> tensor<4x8x6xf32>
    %dw = ingot.matmul %t, %dy {ingot.experts = 4} : (tensor<4x8x6xf32>, !x) -> !w
    ingot.accumulate @g, %dw first %first : !w, tensor<i1>
    return
  }
}
