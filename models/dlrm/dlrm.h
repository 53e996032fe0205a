// DLRM (Naumov et al., 2019): an MLP of dense features and an embedding bag for each categorical
// one, whose dot products a second MLP turns into the chance of a click.
#pragma once

#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <cstdint>

namespace ingot::models {

/// The defaults are the preset "dlrm-tiny".
struct DlrmConfig {
  /// Dense features.
  int64_t features = 13;
  int64_t tables = 8;
  int64_t rows = 1000;
  /// The most ids that a sample has for one table.
  int64_t bag = 4;
  int64_t width = 16;
  /// The first layer of each MLP has so many units, and the second half as many.
  int64_t hidden = 64;
  int64_t batch = 128;
};

/// `dense` [batch, features] and i32 `ids` [batch, tables, bag], with -1 for none -> logits
/// [batch]. Paths: bottom/<i>, table/<i> and top/<i>.
Tensor dlrm(const Scope& scope, const Tensor& dense, const Tensor& ids, const DlrmConfig& config,
            Here here = Here::current());

} // namespace ingot::models
