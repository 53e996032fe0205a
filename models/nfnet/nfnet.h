// A normaliser-free residual network after Brock et al. (2021). Standardised filters and scales
// that are known beforehand stand in for BatchNorm, and each branch ends in a learned scalar gain.
#pragma once

#include <ingot/models/settings.h>
#include <ingot/scope.h>

namespace ingot::models {

/// The defaults are the preset "nfnet-tiny".
struct NfNetConfig {
  int64_t stages = 2;
  int64_t layers = 1;
  int64_t width = 32;
  int64_t groupWidth = 8;
  int64_t image = 32;
  int64_t channels = 3;
  int64_t classes = 10;
  int64_t batch = 16;
  double dropout = 0;

  Settings table() {
    return {{"stages", repeats(&stages),
             "each stage after the first halves the image and doubles the width"},
            {"layers", repeats(&layers), "blocks in each stage"},
            {"width", Size{&width}, "channels of the first stage; a branch has half its stage's"},
            {"group_width", Size{&groupWidth}, "channels in a group of a 3 x 3 convolution"},
            {"image", Size{&image}, "an image's side, in pixels"},
            {"channels", Size{&channels}, "an image's channels"},
            {"classes", Size{&classes}, "output classes"},
            {"batch", Size{&batch}, "samples in a micro-batch"},
            {"dropout", Probability{&dropout}, "dropout before the head"}};
  }
};

/// `images` [batch, height, width, channels] of any size -> logits [batch, classes].
/// Paths: stem/{first,second}, block/<i>/{reduce,mix,expand,squeeze,excite,skip,gain} and head.
/// A block's scalar `gain` starts at zero, so the rest of its branch learns from the second step.
Tensor nfNet(const Scope& scope, const Tensor& images, const NfNetConfig& config,
             Here here = Here::current());

} // namespace ingot::models
