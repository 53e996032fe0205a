// The U-Net of a denoising diffusion model (Ho et al., 2020): from a noisy image and its time, it
// predicts the noise.
#pragma once

#include <ingot/models/settings.h>
#include <ingot/scope.h>

namespace ingot::models {

/// The defaults are the preset "unet-tiny".
struct UNetConfig {
  int64_t stages = 2;
  int64_t layers = 1;
  int64_t width = 16;
  int64_t groups = 4;
  int64_t heads = 2;
  int64_t image = 16;
  int64_t channels = 3;
  int64_t batch = 8;
  double dropout = 0;

  Settings table() {
    return {{"stages", repeats(&stages),
             "each stage after the first halves the image and doubles the width"},
            {"layers", repeats(&layers), "blocks in each stage, going down and again going up"},
            {"width", Size{&width}, "channels of the first stage"},
            {"groups", Size{&groups}, "groups of each GroupNorm"},
            {"heads", Size{&heads}, "heads of the middle block's attention"},
            {"image", Size{&image}, "an image's side, in pixels"},
            {"channels", Size{&channels}, "an image's channels"},
            {"batch", Size{&batch}, "samples in a micro-batch"},
            {"dropout", Probability{&dropout}, "the dropout probability"}};
  }
};

/// `noisy` [batch, image, image, channels] at `times` [batch] in [0, 1] -> the same shape. The
/// zoo's task makes `noisy` from an image x and Gaussian noise e as cos(pi t / 2) x + sin(pi t / 2)
/// e. Paths: time, stem, down/<i>, shrink/<stage>, middle, grow/<stage>, up/<i>, norm and head.
Tensor uNet(const Scope& scope, const Tensor& noisy, const Tensor& times, const UNetConfig& config,
            Here here = Here::current());

} // namespace ingot::models
