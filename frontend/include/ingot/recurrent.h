// Recurrent layers with PyTorch's mathematics and initialisation. They are unrolled, and their
// steps share kernels.
//
// x is [batch, time, inputs]. Each direction of each layer has the parameters
// <layer>/{forward,reverse}/{input,hidden}/{weight,bias}, with the gates in PyTorch's order.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>
#include <vector>

namespace ingot::nn {

/// Both are [layers x directions, batch, units], with a layer's directions side by side.
struct RecurrentState {
  Tensor hidden = {};
  /// Only an LSTM has one.
  Tensor cell = {};
};

/// One direction of one layer. The weights are [gates x units, inputs] and [gates x units, units].
struct RecurrentWeights {
  Tensor input;
  Tensor hidden;
  Tensor inputBias = {};
  Tensor hiddenBias = {};
};

struct RecurrentOptions {
  int64_t layers = 1;
  bool bidirectional = false;
  bool bias = true;
  /// On the outputs of each layer but the last.
  double dropout = 0;
  /// i32 [batch], from 0 to the time; others are an error at run time. What follows a sequence's
  /// end in x does not matter, and its outputs there are zero.
  Tensor lengths = {};
  /// Default: zeros.
  RecurrentState initial = {};
  /// In place of parameters of its own: one for each of layers x directions.
  std::vector<RecurrentWeights> weights = {};
};

struct RecurrentResult {
  /// Of the last layer: [batch, time, directions x units].
  Tensor output;
  /// After each direction's last step within the sequence.
  RecurrentState state;
};

RecurrentResult lstm(const Scope& scope, const Tensor& x, int64_t units,
                     const RecurrentOptions& options = {}, Here here = Here::current());
RecurrentResult gru(const Scope& scope, const Tensor& x, int64_t units,
                    const RecurrentOptions& options = {}, Here here = Here::current());

} // namespace ingot::nn
