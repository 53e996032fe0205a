// A variational autoencoder (Kingma and Welling, 2014) of strided and transposed convolutions.
#pragma once

#include <ingot/models/settings.h>
#include <ingot/scope.h>

namespace ingot::models {

/// The defaults are the preset "vae-tiny". `beta` is twice the variance assumed of a pixel.
struct VaeConfig {
  int64_t stages = 2;
  int64_t width = 16;
  int64_t latent = 16;
  int64_t image = 28;
  int64_t channels = 1;
  int64_t batch = 16;
  double beta = 0.1;

  Settings table() {
    return {
        {"stages", repeats(&stages), "each halves the image; all but the first double the width"},
        {"width", Size{&width}, "channels of the first stage"},
        {"latent", Size{&latent}, "the length of a code"},
        {"image", Size{&image}, "an image's side, in pixels"},
        {"channels", Size{&channels}, "an image's channels"},
        {"batch", Size{&batch}, "samples in a micro-batch"},
        {"beta", Positive{&beta}, "the divergence's weight against the sum of squared errors"}};
  }
};

struct VaeResult {
  /// From a sampled code in training, and else from the likeliest one.
  Tensor reconstruction;
  /// [batch]: the Kullback-Leibler divergence of each sample's codes from a standard Gaussian.
  Tensor divergence;
};

/// For `images` [batch, image, image, channels]. Paths: encoder/<i>, mean, log_variance, and those
/// of `vaeDecoder`.
VaeResult vae(const Scope& scope, const Tensor& images, const VaeConfig& config,
              Here here = Here::current());
/// `codes` [batch, latent] -> images. Paths: seed and decoder/<i>.
Tensor vaeDecoder(const Scope& scope, const Tensor& codes, const VaeConfig& config,
                  Here here = Here::current());

} // namespace ingot::models
