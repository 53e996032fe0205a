// The Vision Transformer (Dosovitskiy et al., 2021): an encoder of an image's patches and of a
// learned token, from which it classifies.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>

namespace ingot::models {

/// The defaults are the preset "vit-tiny".
struct VitConfig {
  int64_t layers = 4;
  int64_t heads = 4;
  int64_t width = 128;
  /// The sides of an image and of a patch, in pixels.
  int64_t image = 32;
  int64_t patch = 4;
  int64_t channels = 3;
  int64_t classes = 10;
  int64_t batch = 16;
  double dropout = 0;
};

/// `images` [batch, image, image, channels] -> logits [batch, classes].
/// Paths: patches, class_token, positions, block/<i>, norm and head.
Tensor vit(const Scope& scope, const Tensor& images, const VitConfig& config,
           Here here = Here::current());

} // namespace ingot::models
