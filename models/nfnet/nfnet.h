// A normaliser-free residual network after Brock et al. (2021). Standardised filters and scales
// that are known beforehand stand in for BatchNorm, and each branch ends in a learned scalar gain.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>

namespace ingot::models {

/// The defaults are the preset "nfnet-tiny".
struct NfNetConfig {
  /// Each after the first halves the image's sides and doubles the width.
  int64_t stages = 2;
  /// The blocks in each stage.
  int64_t layers = 1;
  /// The channels of the first stage. A branch has half of its stage's.
  int64_t width = 32;
  /// The channels in one group of a branch's 3 x 3 convolution.
  int64_t groupWidth = 8;
  /// The side of an image, in pixels.
  int64_t image = 32;
  int64_t channels = 3;
  int64_t classes = 10;
  int64_t batch = 16;
  /// Before the head.
  double dropout = 0;
};

/// `images` [batch, height, width, channels] of any size -> logits [batch, classes].
/// Paths: stem/{first,second}, block/<i>/{reduce,mix,expand,squeeze,excite,skip,gain} and head.
/// A block's scalar `gain` starts at zero, so the rest of its branch learns from the second step.
Tensor nfNet(const Scope& scope, const Tensor& images, const NfNetConfig& config,
             Here here = Here::current());

} // namespace ingot::models
