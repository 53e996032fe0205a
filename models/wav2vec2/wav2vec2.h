// The encoder of wav2vec 2.0 (Baevski et al., 2020), with a head that classifies each frame:
// convolutions over raw sound, and a transformer whose layers training drops at random.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>

namespace ingot::models {

/// The defaults are the preset "wav2vec2-tiny".
struct Wav2Vec2Config {
  int64_t layers = 2;
  int64_t heads = 4;
  int64_t width = 64;
  /// The channels of the convolutions over the sound.
  int64_t features = 16;
  /// Of the convolution that stands in for positions.
  int64_t positionKernel = 8;
  int64_t positionGroups = 4;
  int64_t classes = 32;
  /// Frames. They start 320 samples apart, and each hears 400.
  int64_t seq = 12;
  int64_t batch = 8;
  double dropout = 0;
  /// The chance that a micro-batch goes without a layer, whose gradient is then zero.
  double layerDrop = 0.1;
};

/// `sound` [batch, samples] -> logits [batch, (samples - 80) / 320, classes].
/// Paths: features/<i>, projection, positions, norm, block/<i> and head.
Tensor wav2Vec2(const Scope& scope, const Tensor& sound, const Wav2Vec2Config& config,
                Here here = Here::current());

} // namespace ingot::models
