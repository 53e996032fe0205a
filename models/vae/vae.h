// A variational autoencoder (Kingma and Welling, 2014) of strided and transposed convolutions.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>

namespace ingot::models {

/// The defaults are the preset "vae-tiny".
struct VaeConfig {
  /// Each halves the image's sides, and each after the first doubles the width.
  int64_t stages = 2;
  /// The channels of the first stage.
  int64_t width = 16;
  /// The length of a code.
  int64_t latent = 16;
  /// The side of an image, in pixels.
  int64_t image = 28;
  int64_t channels = 1;
  int64_t batch = 16;
  /// The weight of the divergence against a sample's sum of squared errors: twice the variance that
  /// the decoder assumes of a pixel.
  double beta = 0.1;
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
