// The Vision Transformer (Dosovitskiy et al., 2021): an encoder of an image's patches and of a
// learned token, from which it classifies.
#pragma once

#include <ingot/models/settings.h>
#include <ingot/scope.h>

namespace ingot::models {

/// The defaults are the preset "vit-tiny".
struct VitConfig {
  int64_t layers = 4;
  int64_t heads = 4;
  int64_t width = 128;
  int64_t image = 32;
  int64_t patch = 4;
  int64_t channels = 3;
  int64_t classes = 10;
  int64_t batch = 16;
  double dropout = 0;

  Settings table() {
    return {{"layers", repeats(&layers), "transformer blocks"},
            {"heads", Size{&heads}, "attention heads"},
            {"width", Size{&width}, "the residual stream's size"},
            {"image", Size{&image}, "an image's side, in pixels"},
            {"patch", Size{&patch}, "a patch's side, in pixels"},
            {"channels", Size{&channels}, "an image's channels"},
            {"classes", Size{&classes}, "output classes"},
            {"batch", Size{&batch}, "samples in a micro-batch"},
            {"dropout", Probability{&dropout}, "the dropout probability"}};
  }
};

/// `images` [batch, image, image, channels] -> logits [batch, classes].
/// Paths: patches, class_token, positions, block/<i>, norm and head.
Tensor vit(const Scope& scope, const Tensor& images, const VitConfig& config,
           Here here = Here::current());

} // namespace ingot::models
