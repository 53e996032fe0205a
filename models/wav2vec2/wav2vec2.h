// The encoder of wav2vec 2.0 (Baevski et al., 2020), with a head that classifies each frame:
// convolutions over raw sound, and a transformer whose layers training drops at random.
#pragma once

#include <ingot/models/settings.h>
#include <ingot/scope.h>

namespace ingot::models {

/// The defaults are the preset "wav2vec2-tiny".
struct Wav2Vec2Config {
  int64_t layers = 2;
  int64_t heads = 4;
  int64_t width = 64;
  int64_t features = 16;
  int64_t positionKernel = 8;
  int64_t positionGroups = 4;
  int64_t classes = 32;
  int64_t seq = 12;
  int64_t batch = 8;
  double dropout = 0;
  double layerDrop = 0.1;

  Settings table() {
    return {{"layers", repeats(&layers), "transformer blocks"},
            {"heads", Size{&heads}, "attention heads"},
            {"width", Size{&width}, "the residual stream's size"},
            {"features", Size{&features}, "channels of the convolutions over the sound"},
            {"position_kernel", Size{&positionKernel}, "taps of the position convolution"},
            {"position_groups", Size{&positionGroups}, "groups of the position convolution"},
            {"classes", Size{&classes}, "output classes"},
            {"seq", Size{&seq}, "frames, of 400 samples each and 320 apart"},
            {"batch", Size{&batch}, "samples in a micro-batch"},
            {"dropout", Probability{&dropout}, "the dropout probability"},
            {"layer_drop", Probability{&layerDrop}, "the chance that a micro-batch skips a block"}};
  }
};

/// `sound` [batch, samples] -> logits [batch, (samples - 80) / 320, classes].
/// Paths: features/<i>, projection, positions, norm, block/<i> and head.
Tensor wav2Vec2(const Scope& scope, const Tensor& sound, const Wav2Vec2Config& config,
                Here here = Here::current());

} // namespace ingot::models
