// Each constraint on the mesh, a sharding, a hint and a collective, broken once.
// RUN: ingot-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{needs from 1 to 1048576 ranks}}
module attributes {ingot.mesh = #ingot.mesh<data = 0, expert = 1, tensor = 1>} {}

// -----
// expected-error @+1 {{needs from 1 to 1048576 ranks}}
module attributes {ingot.mesh = #ingot.mesh<data = 4294967296, expert = 4294967296, tensor = 1>} {}

// -----
// expected-error @+1 {{unknown struct parameter name: model}}
module attributes {ingot.mesh = #ingot.mesh<data = 2, expert = 1, model = 2>} {}

// -----
// expected-error @+1 {{needs a ZeRO stage from 0 to 3}}
module attributes {ingot.parallelism = #ingot.parallelism<zero = 4, sequence_parallel = false,
                                                          native_reduction = false, bucket_bytes = 0>} {}

// -----
#rows = #ingot.split<mesh_axes = tensor, axis = 0, segments = [8], unit = 1, padded = false>
module attributes {ingot.mesh = #ingot.mesh<data = 1, expert = 1, tensor = 2>} {
  // expected-error @+1 {{has the shape [8], but its sharding gives a rank [4]}}
  ingot.state parameter @w {ingot.sharding = #ingot.sharding<shape = [8], splits = [#rows], partial = none>} : tensor<8xf32>
}

// -----
#rows = #ingot.split<mesh_axes = expert, axis = 0, segments = [8], unit = 1, padded = false>
module attributes {ingot.mesh = #ingot.mesh<data = 1, expert = 1, tensor = 2>} {
  // expected-error @+1 {{names expert, but needs adjacent axes of more than one rank}}
  ingot.state parameter @w {ingot.sharding = #ingot.sharding<shape = [8], splits = [#rows], partial = none>} : tensor<8xf32>
}

// -----
module attributes {ingot.mesh = #ingot.mesh<data = 1, expert = 1, tensor = 2>} {
  // expected-error @+1 {{names data, but needs adjacent axes}}
  ingot.state gradient @g {ingot.sharding = #ingot.sharding<shape = [8], splits = [], partial = data>} : tensor<8xf32>
}

// -----
#shards = #ingot.split<mesh_axes = data, axis = flat, segments = [48], unit = 0, padded = false>
module attributes {ingot.mesh = #ingot.mesh<data = 2, expert = 1, tensor = 1>} {
  // expected-error @+1 {{needs a positive unit}}
  ingot.state parameter @w {ingot.sharding = #ingot.sharding<shape = [6, 8], splits = [#shards], partial = none>} : tensor<32xf32>
}

// -----
#hint = #ingot.split<mesh_axes = tensor, axis = 0, segments = [4, 3], unit = 1, padded = false>
module attributes {ingot.mesh = #ingot.mesh<data = 1, expert = 1, tensor = 1>} {
  // expected-error @+1 {{segments that make up the axis of [8]}}
  ingot.state parameter @w {ingot.split = #hint} : tensor<8xf32>
}

// -----
#hint = #ingot.split<mesh_axes = tensor, axis = 1, segments = [8], unit = 1, padded = false>
module attributes {ingot.mesh = #ingot.mesh<data = 1, expert = 1, tensor = 1>} {
  // expected-error @+1 {{has no axis to split}}
  ingot.state parameter @w {ingot.split = #hint} : tensor<8xf32>
}

// -----
#hint = #ingot.split<mesh_axes = data, axis = 0, segments = [8], unit = 1, padded = false>
module attributes {ingot.mesh = #ingot.mesh<data = 2, expert = 1, tensor = 1>} {
  // expected-error @+1 {{needs a hint that splits an axis over tensor}}
  ingot.state parameter @w {ingot.split = #hint} : tensor<8xf32>
}

// -----
module attributes {ingot.mesh = #ingot.mesh<data = 2, expert = 2, tensor = 2>} {
  func.func @apart(%x: tensor<2xf32>) {
    // expected-error @+1 {{names data|tensor, but needs adjacent axes}}
    %y = ingot.all_reduce sum %x over data|tensor : tensor<2xf32> -> tensor<2xf32>
    return
  }
}

// -----
func.func @no_axis(%x: tensor<2xf32>) {
  // expected-error @+1 {{needs a mesh axis}}
  %y = ingot.all_reduce sum %x over none : tensor<2xf32> -> tensor<2xf32>
  return
}

// -----
module attributes {ingot.mesh = #ingot.mesh<data = 2, expert = 2, tensor = 2>} {
  func.func @too_short(%x: tensor<2xf32>) {
    // expected-error @+1 {{cannot give [4] from [2] among 4 ranks}}
    %y = ingot.all_gather %x over data|expert : tensor<2xf32> -> tensor<4xf32>
    return
  }
}
