// Hints for sharding. For tensor parallelism a few on the weights are enough: the compiler works
// out how every other tensor is split, and where ranks must communicate.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>
#include <vector>

namespace ingot {

/// How the ranks of a tensor group share out a parameter.
struct TensorSplit {
  int axis = 0;
  /// Consecutive lengths that make up the axis, each shared out by itself: the queries, keys and
  /// values of a fused projection. Default: the whole axis.
  std::vector<int64_t> segments = {};
  /// Positions that must stay together on a rank, such as those of one head.
  int64_t headSize = 1;
  /// Pads a length that the ranks do not divide, such as a vocabulary, instead of refusing it.
  bool padded = false;
};

/// Splits `parameter`, with its gradient and its optimizer's state, when the graph is compiled with
/// `Sharding::tensorParallel` above 1. Returns the parameter.
Tensor parallelize(const Tensor& parameter, const TensorSplit& split = {},
                   Here here = Here::current());

/// Keeps ZeRO (FSDP) from sharding the parameters that have been declared at or below `scope`,
/// their gradients and their optimizer's state.
void keepUnsharded(const Scope& scope, Here here = Here::current());

} // namespace ingot
