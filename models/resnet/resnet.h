// The residual network of He et al. (2016) with two convolutions in a block, in torchvision's form.
#pragma once

#include <ingot/models/settings.h>
#include <ingot/scope.h>

namespace ingot::models {

/// The defaults are the preset "resnet-tiny".
struct ResNetConfig {
  int64_t stages = 2;
  int64_t layers = 1;
  int64_t width = 16;
  int64_t image = 32;
  int64_t channels = 3;
  int64_t classes = 10;
  int64_t batch = 16;

  Settings table() {
    return {{"stages", repeats(&stages),
             "each stage after the first halves the image and doubles the width"},
            {"layers", repeats(&layers), "blocks in each stage"},
            {"width", Size{&width}, "channels of the first stage"},
            {"image", Size{&image}, "an image's side, in pixels"},
            {"channels", Size{&channels}, "an image's channels"},
            {"classes", Size{&classes}, "output classes"},
            {"batch", Size{&batch}, "samples in a micro-batch"}};
  }
};

/// `images` [batch, height, width, channels] of any size -> logits [batch, classes].
/// Paths: stem, block/<i>/{first,second,skip}, each with a conv and a norm; and head.
Tensor resNet(const Scope& scope, const Tensor& images, const ResNetConfig& config,
              Here here = Here::current());

} // namespace ingot::models
