// The residual network of He et al. (2016) with two convolutions in a block, in torchvision's form.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>

namespace ingot::models {

/// The defaults are the preset "resnet-tiny".
struct ResNetConfig {
  /// Each after the first halves the image's sides and doubles the width.
  int64_t stages = 2;
  /// The blocks in each stage.
  int64_t layers = 1;
  /// The channels of the first stage.
  int64_t width = 16;
  /// The side of an image, in pixels.
  int64_t image = 32;
  int64_t channels = 3;
  int64_t classes = 10;
  int64_t batch = 16;
};

/// `images` [batch, height, width, channels] of any size -> logits [batch, classes].
/// Paths: stem, block/<i>/{first,second,skip}, each with a conv and a norm; and head.
Tensor resNet(const Scope& scope, const Tensor& images, const ResNetConfig& config,
              Here here = Here::current());

} // namespace ingot::models
