// Each constraint of a verifier, broken once.
// RUN: ingot-opt %s --split-input-file --verify-diagnostics

func.func @empty(%x: tensor<0xf32>) {
  // expected-error @+1 {{must be f32 tensor}}
  %r = ingot.exp %x : tensor<0xf32>
  return
}

// -----
func.func @half_arithmetic(%x: tensor<2xf16>) {
  // expected-error @+1 {{must be f32 or i32 tensor}}
  %r = ingot.add %x, %x : tensor<2xf16>
  return
}

// -----
func.func @cast(%x: tensor<2xf16>) {
  // expected-error @+1 {{cannot convert 'f16' to 'bf16'}}
  %r = ingot.cast %x : tensor<2xf16> -> tensor<2xbf16>
  return
}

// -----
func.func @cast_shape(%x: tensor<2xf16>) {
  // expected-error @+1 {{cannot match size 2 of [2] with size 3 of [3]}}
  %r = ingot.cast %x : tensor<2xf16> -> tensor<3xf32>
  return
}

// -----
func.func @reshape(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot reshape [2,3] to [5]}}
  %r = ingot.reshape %x : tensor<2x3xf32> -> tensor<5xf32>
  return
}

// -----
func.func @broadcast(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot broadcast [2,3] to [4,3]}}
  %r = ingot.broadcast %x : tensor<2x3xf32> -> tensor<4x3xf32>
  return
}

// -----
func.func @transpose(%x: tensor<2x2xf32>) {
  // expected-error @+1 {{cannot put the axes of [2,2] in the order [1,1]}}
  %r = ingot.transpose %x [1, 1] : tensor<2x2xf32> -> tensor<2x2xf32>
  return
}

// -----
func.func @slice(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot take [2] from position 3 of axis 0 of [4]}}
  %r = ingot.slice %x axis 0 from 3 : tensor<4xf32> -> tensor<2xf32>
  return
}

// -----
func.func @concat_axis(%x: tensor<2xf32>) {
  // expected-error @+1 {{has no axis 1 in [4]}}
  %r = ingot.concat %x, %x axis 1 : tensor<2xf32>, tensor<2xf32> -> tensor<4xf32>
  return
}

// -----
func.func @concat_rank(%x: tensor<2x1xf32>) {
  // expected-error @+1 {{cannot join [2,1] into [2]}}
  %r = ingot.concat %x axis 0 : tensor<2x1xf32> -> tensor<2xf32>
  return
}

// -----
func.func @concat_size(%x: tensor<2xf32>) {
  // expected-error @+1 {{has pieces of total size 4 for axis 0 of [5]}}
  %r = ingot.concat %x, %x axis 0 : tensor<2xf32>, tensor<2xf32> -> tensor<5xf32>
  return
}

// -----
func.func @iota() {
  // expected-error @+1 {{cannot count the elements of [2147483649] in an i32}}
  %r = ingot.iota : tensor<2147483649xi32>
  return
}

// -----
func.func @random(%x: tensor<2xi32>) {
  // expected-error @+1 {{needs a stream of 4 words and a site of 2}}
  %r = ingot.random %x, %x : (tensor<2xi32>, tensor<2xi32>) -> tensor<3xf32>
  return
}

// -----
func.func @reduce_axes(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{needs ascending axes of [2,3], not [1,0]}}
  %r = ingot.reduce sum %x [1, 0] : tensor<2x3xf32> -> tensor<1x1xf32>
  return
}

// -----
func.func @reduce_shape(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{gives [2,1], not [2]}}
  %r = ingot.reduce sum %x [1] : tensor<2x3xf32> -> tensor<2xf32>
  return
}

// -----
func.func @matmul_rank(%x: tensor<2xf32>) {
  // expected-error @+1 {{needs matrices, not [2]}}
  %r = ingot.matmul %x, %x : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----
func.func @matmul_depth(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot match size 3 of [2,3] with size 2 of [2,3]}}
  %r = ingot.matmul %x, %x : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @matmul_types(%x: tensor<2x2xf8E4M3FN>, %y: tensor<2x2xbf16>) {
  // expected-error @+1 {{cannot multiply 'f8E4M3FN' by 'bf16'}}
  %r = ingot.matmul %x, %y : (tensor<2x2xf8E4M3FN>, tensor<2x2xbf16>) -> tensor<2x2xf32>
  return
}

// -----
func.func @matmul_scales(%x: tensor<2x2xf8E4M3FN>) {
  // expected-error @+1 {{needs two f32 scales for fp8 operands}}
  %r = ingot.matmul %x, %x : (tensor<2x2xf8E4M3FN>, tensor<2x2xf8E4M3FN>) -> tensor<2x2xf32>
  return
}

// -----
func.func @gather_rank(%x: tensor<2xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{needs rank 2 where it has [2]}}
  %r = ingot.gather %x, %i : (tensor<2xf32>, tensor<2xi32>) -> tensor<2xf32>
  return
}

// -----
!q = tensor<1x2x3x4xf32>
!k = tensor<1x2x2x4xf32>
func.func @attention_groups(%q: !q, %k: !k) {
  // expected-error @+1 {{cannot share 2 key heads among 3 query heads}}
  %r:3 = ingot.attention %q, %k, %k {scale = 1.0 : f32, causal = false, dropout = 0.0 : f32}
      : (!q, !k, !k) -> (!q, tensor<1x3x2xf32>, tensor<1x3x2xf32>)
  return
}

// -----
!q = tensor<1x2x1x4xf32>
!k = tensor<1x3x1x4xf32>
func.func @attention_causal(%q: !q, %k: !k) {
  // expected-error @+1 {{cannot be causal with 2 queries and 3 keys}}
  %r:3 = ingot.attention %q, %k, %k {scale = 1.0 : f32, causal = true, dropout = 0.0 : f32}
      : (!q, !k, !k) -> (!q, tensor<1x1x2xf32>, tensor<1x1x2xf32>)
  return
}

// -----
!q = tensor<1x2x1x4xf32>
func.func @attention_dropout(%q: !q) {
  // expected-error @+1 {{needs a dropout in [0, 1)}}
  %r:3 = ingot.attention %q, %q, %q {scale = 1.0 : f32, causal = true, dropout = 1.0 : f32}
      : (!q, !q, !q) -> (!q, tensor<1x1x2xf32>, tensor<1x1x2xf32>)
  return
}

// -----
!q = tensor<1x2x1x4xf32>
func.func @attention_key(%q: !q) {
  // expected-error @+1 {{needs a stream of 4 words and a site of 2}}
  %r:3 = ingot.attention %q, %q, %q {scale = 1.0 : f32, causal = true, dropout = 0.5 : f32}
      : (!q, !q, !q) -> (!q, tensor<1x1x2xf32>, tensor<1x1x2xf32>)
  return
}

// -----
func.func @custom_derivative(%x: tensor<2xf32>, %y: tensor<3xf32>) {
  // expected-error @+1 {{needs a region that yields 'tensor<3xf32>'}}
  %r = ingot.custom_derivative %x inputs(%y : tensor<3xf32>) : tensor<2xf32> {
  ^bb0(%g: tensor<2xf32>):
    ingot.yield %g : tensor<2xf32>
  }
  return
}

// -----
func.func @read() {
  // expected-error @+1 {{names @w, which is no state}}
  %r = ingot.read @w : tensor<2xf32>
  return
}

// -----
ingot.state parameter @w : tensor<3xf32>
func.func @write(%x: tensor<2xf32>) {
  // expected-error @+1 {{has 'tensor<2xf32>', but @w is 'tensor<3xf32>'}}
  ingot.write @w, %x : tensor<2xf32>
  return
}

// -----
func.func @fusion_axis(%x: tensor<2xf32>) {
  // expected-error @+1 {{needs an axis of [2] if and only if it is a row or column fusion}}
  %r = ingot.fusion row [2] (%x) : (tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%y: tensor<2xf32>):
    ingot.yield %y : tensor<2xf32>
  }
  return
}

// -----
func.func @fusion_space(%x: tensor<2xf32>) {
  // expected-error @+1 {{cannot give [2] from the space [3]}}
  %r = ingot.fusion loop [3] (%x) : (tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%y: tensor<2xf32>):
    ingot.yield %y : tensor<2xf32>
  }
  return
}

// -----

// expected-note @+1 {{the operand comes from here}}
func.func @transfer_within_a_space(%x: tensor<2xf32>) {
  // expected-error @+1 {{needs an operand in the other memory space}}
  %y = ingot.transfer %x : tensor<2xf32> -> tensor<2xf32>
  return
}

// -----

func.func @transfer_of_another_length(%x: tensor<2xf32>) {
  // expected-error @+1 {{cannot give [3] from [2]}}
  %y = ingot.transfer %x {ingot.host} : tensor<2xf32> -> tensor<3xf32>
  return
}

// -----

func.func @convolution_standing_still(%x: tensor<1x5x4xf32>, %w: tensor<3x2x6xf32>) {
  // expected-error @+1 {{cannot slide with the strides [0], the dilations [1] and the padding [0]}}
  %y = ingot.convolution %x, %w
      {strides = array<i64: 0>, dilations = array<i64: 1>, padding = array<i64: 0>, groups = 2}
      : (tensor<1x5x4xf32>, tensor<3x2x6xf32>) -> tensor<1x3x6xf32>
  return
}

// -----

func.func @convolution_of_another_rank(%x: tensor<1x5x4xf32>, %w: tensor<2x6xf32>) {
  // expected-error @+1 {{needs rank 3 where it has [2,6]}}
  %y = ingot.convolution %x, %w
      {strides = array<i64: 1>, dilations = array<i64: 1>, padding = array<i64: 0>, groups = 2}
      : (tensor<1x5x4xf32>, tensor<2x6xf32>) -> tensor<1x3x6xf32>
  return
}

// -----

func.func @convolution_in_other_groups(%x: tensor<1x5x4xf32>, %w: tensor<3x2x6xf32>) {
  // expected-error @+1 {{cannot apply the weight [3,2,6] to [1,5,4] in 3 groups}}
  %y = ingot.convolution %x, %w
      {strides = array<i64: 1>, dilations = array<i64: 1>, padding = array<i64: 0>, groups = 3}
      : (tensor<1x5x4xf32>, tensor<3x2x6xf32>) -> tensor<1x3x6xf32>
  return
}

// -----

func.func @convolution_of_two_types(%x: tensor<1x5x4xf32>, %w: tensor<3x2x6xbf16>) {
  // expected-error @+1 {{cannot multiply 'f32' by 'bf16'}}
  %y = ingot.convolution %x, %w
      {strides = array<i64: 1>, dilations = array<i64: 1>, padding = array<i64: 0>, groups = 2}
      : (tensor<1x5x4xf32>, tensor<3x2x6xbf16>) -> tensor<1x3x6xf32>
  return
}

// -----

func.func @convolution_to_other_outputs(%x: tensor<1x5x4xf32>, %w: tensor<3x2x6xf32>) {
  // expected-error @+1 {{cannot match size 6 of [3,2,6] with size 4 of [1,3,4]}}
  %y = ingot.convolution %x, %w
      {strides = array<i64: 1>, dilations = array<i64: 1>, padding = array<i64: 0>, groups = 2}
      : (tensor<1x5x4xf32>, tensor<3x2x6xf32>) -> tensor<1x3x4xf32>
  return
}

// -----

func.func @windows_of_no_axis(%x: tensor<6xf32>) {
  // expected-error @+1 {{cannot make [2,2] from axis 1 of [6]}}
  %y = ingot.windows %x axis 1 stride 2 dilation 2 : tensor<6xf32> -> tensor<2x2xf32>
  return
}

// -----

func.func @windows_past_the_end(%x: tensor<6xf32>) {
  // expected-error @+1 {{cannot fit 2 windows of 3 with stride 2 and dilation 2 into 6 positions}}
  %y = ingot.windows %x axis 0 stride 2 dilation 2 : tensor<6xf32> -> tensor<2x3xf32>
  return
}

// -----
func.func @along_an_outer_axis(%x: tensor<2x3x4xf32>) {
  // expected-error @+1 {{needs one of the last two axes of [2,3,4], not 0}}
  %r = ingot.cumulate sum %x axis 0 : (tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  return
}

// -----
func.func @decay_of_a_maximum(%x: tensor<2xf32>) {
  // expected-error @+1 {{takes a decay only for a sum}}
  %r = ingot.cumulate max %x, %x axis 0 : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----
func.func @argsort_of_too_many(%x: tensor<2xf32>) {
  // expected-error @+1 {{cannot take 3 of each row of [2]}}
  %r = ingot.argsort %x : tensor<2xf32> -> tensor<3xi32>
  return
}

// -----

func.func @endlessScan() {
  // expected-error @+1 {{needs one end_scan}}
  %s = ingot.scan 3 : () -> tensor<i32>
  return
}

// -----

func.func @tooFewRows(%xs: tensor<2x4xf32>) {
  %s = ingot.scan 3 : () -> tensor<i32>
  // expected-error @+1 {{cannot take 3 of 'tensor<4xf32>' from row 0}}
  %x = ingot.unstack %s, %xs : (tensor<i32>, tensor<2x4xf32>) -> tensor<4xf32>
  %end = ingot.end_scan %s () next () : (tensor<i32>) -> tensor<i32>
  return
}

// -----

func.func @carryWithoutNext(%x: tensor<f32>) {
  %s = ingot.scan 3 : () -> tensor<i32>
  // expected-error @+1 {{needs a next value}}
  %h = ingot.carry %s, %x : (tensor<i32>, tensor<f32>) -> tensor<f32>
  %end = ingot.end_scan %s () next () : (tensor<i32>) -> tensor<i32>
  return
}

// -----

func.func @shortStack(%x: tensor<f32>) {
  %s = ingot.scan 3 : () -> tensor<i32>
  %end = ingot.end_scan %s () next () : (tensor<i32>) -> tensor<i32>
  // expected-error @+1 {{cannot make 'tensor<2xf32>' from 3 of}}
  %all = ingot.stack %end, %x : (tensor<i32>, tensor<f32>) -> tensor<2xf32>
  return
}
