// One function for each case of derivative_test.cpp. Float arguments are drawn from [0.3, 1.3),
// integers from {0, 1, 2}. Every op of the dialect must appear here, or in what autodiff adds.
//
// Here it also shows that what each op prints parses back.
// RUN: ingot-opt %s | ingot-opt

!m = tensor<2x3xf32>
!b = tensor<2x3xi1>

func.func @add(%x: !m, %y: !m) -> !m { %r = ingot.add %x, %y : !m  return %r : !m }
func.func @sub(%x: !m, %y: !m) -> !m { %r = ingot.sub %x, %y : !m  return %r : !m }
func.func @mul(%x: !m, %y: !m) -> !m { %r = ingot.mul %x, %y : !m  return %r : !m }
func.func @div(%x: !m, %y: !m) -> !m { %r = ingot.div %x, %y : !m  return %r : !m }
func.func @max(%x: !m, %y: !m) -> !m { %r = ingot.max %x, %y : !m  return %r : !m }
func.func @min(%x: !m, %y: !m) -> !m { %r = ingot.min %x, %y : !m  return %r : !m }
func.func @max_tied(%x: !m) -> !m { %r = ingot.max %x, %x : !m  return %r : !m }
func.func @fma(%x: !m, %y: !m, %z: !m) -> !m { %r = ingot.fma %x, %y, %z : !m  return %r : !m }
func.func @neg(%x: !m) -> !m { %r = ingot.neg %x : !m  return %r : !m }
func.func @sqrt(%x: !m) -> !m { %r = ingot.sqrt %x : !m  return %r : !m }
func.func @exp(%x: !m) -> !m { %r = ingot.exp %x : !m  return %r : !m }
func.func @log(%x: !m) -> !m { %r = ingot.log %x : !m  return %r : !m }
func.func @tanh(%x: !m) -> !m { %r = ingot.tanh %x : !m  return %r : !m }
func.func @erf(%x: !m) -> !m { %r = ingot.erf %x : !m  return %r : !m }
func.func @sin(%x: !m) -> !m { %r = ingot.sin %x : !m  return %r : !m }
func.func @cos(%x: !m) -> !m { %r = ingot.cos %x : !m  return %r : !m }
func.func @atan(%x: !m) -> !m { %r = ingot.atan %x : !m  return %r : !m }
func.func @copy(%x: !m) -> !m { %r = ingot.copy %x : !m  return %r : !m }
func.func @boundary(%x: !m) -> !m { %r = ingot.boundary %x : !m  return %r : !m }

func.func @abs(%x: !m, %y: !m) -> !m {
  %d = ingot.sub %x, %y : !m
  %r = ingot.abs %d : !m
  return %r : !m
}

func.func @floor(%x: !m, %y: !m) -> !m {
  %f = ingot.floor %x : !m
  %s = ingot.stop_gradient %f : !m
  %a = ingot.add %f, %s : !m
  %r = ingot.fma %a, %y, %y : !m
  return %r : !m
}

func.func @select(%x: !m, %y: !m, %z: !m) -> !m {
  %p = ingot.compare lt %x, %y : !m -> !b
  %q = ingot.compare ge %y, %z : !m -> !b
  %n = ingot.not %q : !b
  %a = ingot.and %p, %q : !b
  %c = ingot.or %a, %n : !b
  %r = ingot.select %c, %x, %y : !b, !m
  return %r : !m
}

func.func @cast(%x: !m) -> !m {
  %h = ingot.cast %x : !m -> tensor<2x3xbf16>
  %r = ingot.cast %h : tensor<2x3xbf16> -> !m
  return %r : !m
}

func.func @sources(%x: !m, %stream: tensor<4xi32>, %site: tensor<2xi32>) -> !m {
  %c = ingot.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : !m
  %i = ingot.iota : tensor<2x3xi32>
  %f = ingot.cast %i : tensor<2x3xi32> -> !m
  %u = ingot.random %stream, %site : (tensor<4xi32>, tensor<2xi32>) -> !m
  %w = ingot.fma %c, %u, %f : !m
  %r = ingot.mul %w, %x : !m
  return %r : !m
}

func.func @step_mean(%total: tensor<f32>) -> tensor<f32> {
  %count = ingot.constant dense<3.0> : tensor<f32>
  %r = ingot.step_mean %total, %count : tensor<f32>
  return %r : tensor<f32>
}

func.func @custom_derivative(%x: !m) -> !m {
  %y = ingot.exp %x : !m
  %r = ingot.custom_derivative %y inputs(%x : !m) saved(%y : !m) : !m {
  ^bb0(%g: !m, %saved: !m):
    %dx = ingot.mul %g, %saved : !m
    ingot.yield %dx : !m
  }
  return %r : !m
}

func.func @views(%x: tensor<2x6xf32>) -> tensor<2x2x4xf32> {
  %a = ingot.reshape %x : tensor<2x6xf32> -> tensor<4x1x3xf32>
  %b = ingot.broadcast %a : tensor<4x1x3xf32> -> tensor<4x2x3xf32>
  %c = ingot.transpose %b [1, 2, 0] : tensor<4x2x3xf32> -> tensor<2x3x4xf32>
  %r = ingot.slice %c axis 1 from 1 : tensor<2x3x4xf32> -> tensor<2x2x4xf32>
  return %r : tensor<2x2x4xf32>
}

func.func @concat(%x: !m, %y: tensor<2x1xf32>) -> tensor<2x7xf32> {
  %r = ingot.concat %x, %y, %x axis 1 : !m, tensor<2x1xf32>, !m -> tensor<2x7xf32>
  return %r : tensor<2x7xf32>
}

func.func @reduce_sum(%x: tensor<2x3x4xf32>) -> tensor<1x3x1xf32> {
  %r = ingot.reduce sum %x [0, 2] : tensor<2x3x4xf32> -> tensor<1x3x1xf32>
  return %r : tensor<1x3x1xf32>
}

func.func @reduce_min(%x: !m) -> tensor<1x3xf32> {
  %r = ingot.reduce min %x [0] : !m -> tensor<1x3xf32>
  return %r : tensor<1x3xf32>
}

func.func @reduce_max_tied(%x: !m) -> tensor<2x1xf32> {
  %twice = ingot.concat %x, %x axis 1 : !m, !m -> tensor<2x6xf32>
  %r = ingot.reduce max %twice [1] : tensor<2x6xf32> -> tensor<2x1xf32>
  return %r : tensor<2x1xf32>
}

func.func @matmul(%x: tensor<2x3x4xf32>, %y: tensor<2x4x5xf32>, %bias: tensor<5xf32>)
    -> tensor<2x3x5xf32> {
  %r = ingot.matmul %x, %y bias %bias
      : (tensor<2x3x4xf32>, tensor<2x4x5xf32>, tensor<5xf32>) -> tensor<2x3x5xf32>
  return %r : tensor<2x3x5xf32>
}

!table = tensor<3x2xf32>
!ids = tensor<5xi32>
!rows = tensor<5x2xf32>

func.func @gather(%table: !table, %ids: !ids) -> !rows {
  %r = ingot.gather %table, %ids : (!table, !ids) -> !rows
  return %r : !rows
}

func.func @grouped_matmul(%x: !rows, %w: tensor<3x2x4xf32>, %ids: !ids) -> tensor<5x4xf32> {
  %r = ingot.grouped_matmul %x, %w, %ids : (!rows, tensor<3x2x4xf32>, !ids) -> tensor<5x4xf32>
  return %r : tensor<5x4xf32>
}

func.func @grouped_outer(%x: tensor<4x5xf32>, %y: !rows, %ids: !ids) -> tensor<3x4x2xf32> {
  %r = ingot.grouped_outer %x, %y, %ids : (tensor<4x5xf32>, !rows, !ids) -> tensor<3x4x2xf32>
  return %r : tensor<3x4x2xf32>
}

// The second group is empty, and the last row has none.
func.func @grouped_sorted(%x: !rows, %w: tensor<3x2x4xf32>) -> tensor<5x4xf32> {
  %ends = ingot.constant dense<[3, 3, 4]> : tensor<3xi32>
  %r = ingot.grouped_matmul %x, %w, %ends {sorted}
      : (!rows, tensor<3x2x4xf32>, tensor<3xi32>) -> tensor<5x4xf32>
  return %r : tensor<5x4xf32>
}

func.func @scatter_add(%base: !table, %ids: !ids, %rows: !rows) -> !table {
  %r = ingot.scatter_add %base, %ids, %rows : (!table, !ids, !rows) -> !table
  return %r : !table
}

func.func @update_slice(%base: tensor<4x3x2xf32>, %starts: tensor<4xi32>, %values: tensor<4x2x2xf32>)
    -> tensor<4x3x2xf32> {
  %r = ingot.update_slice %base, %starts, %values
      : (tensor<4x3x2xf32>, tensor<4xi32>, tensor<4x2x2xf32>) -> tensor<4x3x2xf32>
  return %r : tensor<4x3x2xf32>
}

func.func @cross_entropy(%logits: tensor<5x3xf32>, %labels: !ids) -> tensor<5xf32> {
  %r = ingot.cross_entropy %logits, %labels {ignored = 1 : si32}
      : (tensor<5x3xf32>, !ids) -> tensor<5xf32>
  return %r : tensor<5xf32>
}

func.func @linear_cross_entropy(%x: !rows, %w: !table, %labels: !ids, %bias: tensor<3xf32>)
    -> tensor<5xf32> {
  %r = ingot.linear_cross_entropy %x, %w, %labels, %bias {ignored = 1 : si32}
      : (!rows, !table, !ids, tensor<3xf32>) -> tensor<5xf32>
  return %r : tensor<5xf32>
}

!q = tensor<2x5x4x3xf32>
!k = tensor<2x5x2x3xf32>
!v = tensor<2x5x2x2xf32>
!out = tensor<2x5x4x2xf32>
!bias = tensor<2x4x5x5xf32>
!mask = tensor<2x4x5x5xi1>

func.func @attention(%q: !q, %k: !k, %v: !v, %bias: !bias, %draws: tensor<2x4x5x5xi32>,
                     %stream: tensor<4xi32>, %site: tensor<2xi32>) -> !out {
  %mask = ingot.cast %draws : tensor<2x4x5x5xi32> -> !mask
  %out, %lse, %maximum = ingot.attention %q, %k, %v bias %bias mask %mask random %stream, %site
      {scale = 0.75 : f32, causal = true, dropout = 0.25 : f32, window = 3, softcap = 2.0 : f32}
      : (!q, !k, !v, !bias, !mask, tensor<4xi32>, tensor<2xi32>)
      -> (!out, tensor<2x4x5xf32>, tensor<2x4x5xf32>)
  return %out : !out
}

!image = tensor<2x5x4x4xf32>
!filter = tensor<3x2x2x6xf32>
!features = tensor<2x3x2x6xf32>

func.func @convolution(%x: !image, %w: !filter, %bias: tensor<6xf32>) -> !features {
  %r = ingot.convolution %x, %w, %bias
      {strides = array<i64: 2, 1>, dilations = array<i64: 1, 2>, padding = array<i64: 1, 0>,
       groups = 2} : (!image, !filter, tensor<6xf32>) -> !features
  return %r : !features
}

func.func @transposed_convolution(%y: !features, %w: !filter, %bias: tensor<4xf32>) -> !image {
  %r = ingot.transposed_convolution %y, %w, %bias
      {strides = array<i64: 2, 1>, dilations = array<i64: 1, 2>, padding = array<i64: 1, 0>,
       groups = 2} : (!features, !filter, tensor<4xf32>) -> !image
  return %r : !image
}

func.func @windows(%x: tensor<2x12x2xf32>) -> tensor<2x3x3x2xf32> {
  %r = ingot.windows %x axis 1 stride 2 dilation 3 : tensor<2x12x2xf32> -> tensor<2x3x3x2xf32>
  return %r : tensor<2x3x3x2xf32>
}

!lines = tensor<2x3x2xf32>
!picks = tensor<2x5x2xi32>
!picked = tensor<2x5x2xf32>

func.func @gather_along(%x: !lines, %at: !picks) -> !picked {
  %same = ingot.quotient %at, %at : !picks
  %even = ingot.and %at, %same : !picks
  %r = ingot.gather_along %x, %even axis 1 : (!lines, !picks) -> !picked
  return %r : !picked
}

func.func @nf4(%x: tensor<2x8xf32>) -> tensor<2x8xf32> {
  %codes = ingot.constant dense<[[0x67452301, 0x67452301, 0x67452301, 0x67452301, 0x67452301,
      0x67452301, 0x67452301, 0x67452301], [-271733879, -271733879, -271733879, -271733879,
      -271733879, -271733879, -271733879, -271733879]]> : tensor<2x8xi32>
  %positions = ingot.iota : tensor<16xi32>
  %position = ingot.reshape %positions : tensor<16xi32> -> tensor<2x8xi32>
  %scale = ingot.constant dense<0x3F400000> : tensor<2x8xi32>
  %w = ingot.nf4 %codes, %position, %scale : tensor<2x8xi32> -> tensor<2x8xf32>
  %r = ingot.mul %x, %w : tensor<2x8xf32>
  return %r : tensor<2x8xf32>
}

func.func @weighted_gather(%x: !lines, %at: tensor<2x6x2xi32>, %w: tensor<2x6x2xf32>) -> !lines {
  %r = ingot.gather_along %x, %at, %w axis 1
      : (!lines, tensor<2x6x2xi32>, tensor<2x6x2xf32>) -> !lines
  return %r : !lines
}

func.func @argmax_along(%x: !lines, %at: tensor<2x6x2xi32>) -> !lines {
  %best = ingot.argmax_along %x, %at axis 1 : (!lines, tensor<2x6x2xi32>) -> tensor<2x3x2xi32>
  %r = ingot.gather_along %x, %best axis 1 : (!lines, tensor<2x3x2xi32>) -> !lines
  return %r : !lines
}

func.func @scatter_sum(%x: !lines, %at: !picks, %updates: !picked) -> !lines {
  %r = ingot.scatter_along sum %x, %at, %updates axis 1 : (!lines, !picks, !picked) -> !lines
  return %r : !lines
}

func.func @scatter_product(%x: !lines, %at: !picks, %updates: !picked) -> !lines {
  %r = ingot.scatter_along product %x, %at, %updates axis 1 : (!lines, !picks, !picked) -> !lines
  return %r : !lines
}

func.func @scatter_max(%x: !lines, %at: !picks, %updates: !picked) -> !lines {
  %r = ingot.scatter_along max %x, %at, %updates axis 1 : (!lines, !picks, !picked) -> !lines
  return %r : !lines
}

func.func @scatter_replace(%x: !lines, %at: !picks, %updates: !picked) -> !lines {
  %r = ingot.scatter_along replace %x, %at, %updates axis 1 : (!lines, !picks, !picked) -> !lines
  return %r : !lines
}

func.func @cumulate(%x: !m) -> !m {
  %s = ingot.cumulate sum %x axis 0 : (!m) -> !m
  %p = ingot.cumulate product %s axis 1 {reverse} : (!m) -> !m
  return %p : !m
}

func.func @running_extremes(%x: !m) -> !m {
  %s = ingot.cumulate max %x axis 1 : (!m) -> !m
  %t = ingot.cumulate min %x axis 1 {reverse} : (!m) -> !m
  %r = ingot.mul %s, %t : !m
  return %r : !m
}

func.func @recurrence(%x: !m, %decay: !m) -> !m {
  %r = ingot.cumulate sum %x, %decay axis 1 : (!m, !m) -> !m
  return %r : !m
}

func.func @argsort(%x: !m) -> tensor<2x2xf32> {
  %order = ingot.argsort %x {descending} : !m -> tensor<2x2xi32>
  %r = ingot.gather_along %x, %order axis 1 : (!m, tensor<2x2xi32>) -> tensor<2x2xf32>
  return %r : tensor<2x2xf32>
}
