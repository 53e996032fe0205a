// An acoustic model after Graves, Jaitly and Mohamed (2013), without their peepholes: a deep
// bidirectional LSTM that classifies each frame of speech.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>

namespace ingot::models {

/// The defaults are the preset "lstm-tiny".
struct SpeechLstmConfig {
  int64_t layers = 2;
  /// The cells of each direction.
  int64_t width = 64;
  /// Of a frame, such as its filter-bank energies.
  int64_t features = 40;
  int64_t classes = 48;
  /// Frames.
  int64_t seq = 50;
  int64_t batch = 16;
  double dropout = 0;
  /// GRUs in place of the LSTMs.
  bool gru = false;
};

/// `frames` [batch, time, features] of i32 `lengths` [batch] -> logits [batch, time, classes].
/// Paths: rnn/<i> and head.
Tensor speechLstm(const Scope& scope, const Tensor& frames, const Tensor& lengths,
                  const SpeechLstmConfig& config, Here here = Here::current());

} // namespace ingot::models
