// DLRM (Naumov et al., 2019): an MLP of dense features and an embedding bag for each categorical
// one, whose dot products a second MLP turns into the chance of a click.
#pragma once

#include <ingot/models/settings.h>
#include <ingot/scope.h>

namespace ingot::models {

/// The defaults are the preset "dlrm-tiny".
struct DlrmConfig {
  int64_t features = 13;
  int64_t tables = 8;
  int64_t rows = 1000;
  int64_t bag = 4;
  int64_t width = 16;
  int64_t hidden = 64;
  int64_t batch = 128;

  Settings table() {
    return {{"features", Size{&features}, "dense features"},
            {"tables", repeats(&tables), "embedding tables"},
            {"rows", Size{&rows}, "rows of each table"},
            {"bag", Size{&bag}, "the most ids that a sample has for one table"},
            {"width", Size{&width}, "an embedding's size"},
            {"hidden", Size{&hidden, 2}, "units of an MLP's first layer; its second has half"},
            {"batch", Size{&batch}, "samples in a micro-batch"}};
  }
};

/// `dense` [batch, features] and i32 `ids` [batch, tables, bag], with -1 for none -> logits
/// [batch]. Paths: bottom/<i>, table/<i> and top/<i>.
Tensor dlrm(const Scope& scope, const Tensor& dense, const Tensor& ids, const DlrmConfig& config,
            Here here = Here::current());

} // namespace ingot::models
