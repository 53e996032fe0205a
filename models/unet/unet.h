// The U-Net of a denoising diffusion model (Ho et al., 2020): from a noisy image and its time, it
// predicts the noise.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>

namespace ingot::models {

/// The defaults are the preset "unet-tiny".
struct UNetConfig {
  /// Each after the first halves the image's sides and doubles the width.
  int64_t stages = 2;
  /// The blocks in each stage, on the way down and on the way up.
  int64_t layers = 1;
  /// The channels of the first stage.
  int64_t width = 16;
  /// Of each GroupNorm.
  int64_t groups = 4;
  /// Of the attention between the two ways.
  int64_t heads = 2;
  /// The side of an image, in pixels.
  int64_t image = 16;
  int64_t channels = 3;
  int64_t batch = 8;
  double dropout = 0;
};

/// `noisy` [batch, image, image, channels] at `times` [batch] in [0, 1] -> the same shape. The
/// zoo's task makes it of an image x and Gaussian noise e as cos(pi t / 2) x + sin(pi t / 2) e.
/// Paths: time, stem, down/<i>, shrink/<stage>, middle, grow/<stage>, up/<i>, norm and head.
Tensor uNet(const Scope& scope, const Tensor& noisy, const Tensor& times, const UNetConfig& config,
            Here here = Here::current());

} // namespace ingot::models
