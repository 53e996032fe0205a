// Normalisation layers.
#include "importer/ops/images.h"
#include "importer/ops/table.h"

#include <ingot/functional/reductions.h>
#include <ingot/functions.h>
#include <ingot/nn.h>
#include <ingot/regions.h>
#include <ingot/state.h>

#include <limits>

namespace ingot::importer {

namespace {

/// The functional form of batch_norm gives the new running statistics as its last two.
constexpr size_t kFunctionalResults = 5;

/// A vector, or no tensor for a `None`.
Tensor vectorOf(const Call& c, std::string_view name) {
  return c.has(name) ? c.value(name).reshaped({elementCount(c.value(name).shape())}).whole()
                     : Tensor();
}

Tensor channelsOr(const Call& c, std::string_view name, double otherwise) {
  return c.has(name) ? vectorOf(c, name) : c.scope.full({c.self().size(1)}, otherwise);
}

/// Normalises over the last axes, as many as "normalized_shape" has.
Value overRows(const Call& c, const std::function<Tensor(const Tensor&)>& normalize) {
  const Shape row = c.integers("normalized_shape");
  const Value& x = c.self();
  Shape shape = x.shape();
  shape.resize(shape.size() - std::min(row.size(), shape.size()));
  shape.push_back(elementCount(row));
  const Value rows = x.reshaped(shape);
  const bool keepsOrder = rows.positionOf(-1) == rows.rank() - 1;
  const Order order = keepsOrder ? rows.order() : naturalOrder(shape.size());
  return Value(normalize(rows.whole(order)), order).reshaped(x.shape());
}

/// The decomposed forms also give each row's mean and inverse deviation. Only a group norm
/// gives them a gradient.
Results withStatistics(const Call& c, const Value& y, double epsilon) {
  if (c.results.size() < 3)
    return y;
  Tensor rows = reshape(c.tensor("self"), {elementCount(c.shape(1)), -1});
  rows = c.name() == "group_norm" ? rows : stopGradient(rows);
  return std::vector<Value>{y, reshape(mean(rows, 1), c.shape(1)),
                            reshape(rsqrt(variance(rows, 1, 0) + epsilon), c.shape(2))};
}

Results layerNormed(const Call& c) {
  c.ignore("cudnn_enable");
  const double epsilon = c.number("eps", 1e-5);
  const Value y = overRows(c, [&](const Tensor& x) {
    return nn::layerNorm(x, vectorOf(c, "weight"), vectorOf(c, "bias"), epsilon);
  });
  return withStatistics(c, y, epsilon);
}

Results rmsNormed(const Call& c) {
  const double epsilon = c.number("eps", std::numeric_limits<float>::epsilon());
  return overRows(c,
                  [&](const Tensor& x) { return nn::rmsNorm(x, vectorOf(c, "weight"), epsilon); });
}

Tensor imageOf(const Call& c) { return channelsLast(c.self(), c.self().rank() - 2); }

Results groupNormed(const Call& c) {
  for (const char* name : {"cudnn_enabled", "N", "C", "HxW"})
    c.ignore(name);
  const double epsilon = c.number("eps", 1e-5);
  const Tensor y = nn::groupNorm(imageOf(c), c.integer(c.has("group") ? "group" : "num_groups"),
                                 channelsOr(c, "weight", 1), channelsOr(c, "bias", 0), epsilon);
  return withStatistics(c, channelsFirst(c, y), epsilon);
}

/// The part of BatchNorm and InstanceNorm that concerns running statistics.
class RunningStatistics {
public:
  explicit RunningStatistics(const Call& c)
      : x(imageOf(c)), gain(channelsOr(c, "weight", 1)), bias(channelsOr(c, "bias", 0)),
        epsilon(c.number("eps")), c_(c), momentum_(c.number("momentum")),
        mean_(vectorOf(c, "running_mean")), variance_(vectorOf(c, "running_var")) {
    c.ignore("cudnn_enabled");
  }

  Value settled() const {
    return channelsFirst(c_, (x - mean_) * (gain * rsqrt(variance_ + epsilon)) + bias);
  }

  /// The op's results in training, where `own` has statistics of `count` values a channel.
  Results following(const nn::NormalizedBatch& own, int64_t count) const {
    Results results = std::vector<Value>{channelsFirst(c_, own.output), stopGradient(own.mean),
                                         stopGradient(rsqrt(own.variance + epsilon))};
    if (!mean_.defined())
      return results;
    const auto follow = [&](const Tensor& running, const Tensor& now) {
      return Value((1 - momentum_) * running + momentum_ * stopGradient(now));
    };
    const auto values = static_cast<double>(count);
    const Value mean = follow(mean_, own.mean);
    const Value variance = follow(variance_, own.variance * (values / (values - 1)));
    const Tensor y = where(c_.training(), own.output, channelsLast(settled(), x.rank() - 2));
    results.values.front() = channelsFirst(c_, y);
    if (c_.results.size() == kFunctionalResults)
      results.values.insert(results.values.end(), {mean, variance});
    else
      results.changes = {{"running_mean", mean}, {"running_var", variance}};
    return results;
  }

  Tensor x;
  Tensor gain;
  Tensor bias;
  double epsilon;

private:
  const Call& c_;
  double momentum_;
  Tensor mean_;
  Tensor variance_;
};

Results batchNormed(const Call& c) {
  const RunningStatistics norm(c);
  if (!c.flag("training") && c.results.size() == kFunctionalResults)
    return std::vector<Value>{
        norm.settled(), {}, {}, c.value("running_mean"), c.value("running_var")};
  if (!c.flag("training"))
    return norm.settled();
  return norm.following(nn::normalizeBatch(norm.x, norm.gain, norm.bias, norm.epsilon),
                        elementCount(norm.x.shape()) / norm.x.size(-1));
}

Results instanceNormed(const Call& c) {
  const RunningStatistics norm(c);
  if (!c.flag("use_input_stats"))
    return norm.settled();
  const Tensor rows = reshape(norm.x, {norm.x.size(0), -1, norm.x.size(-1)});
  return norm.following({nn::groupNorm(norm.x, rows.size(2), norm.gain, norm.bias, norm.epsilon),
                         mean(rows, {0, 1}), mean(variance(rows, 1, 0), 0)},
                        rows.size(1));
}

/// g v / |v|, with the norm over all axes but "dim".
Results weightNormed(const Call& c) {
  const Tensor v = c.tensor("v");
  const int64_t dim = c.integer("dim", 0);
  Order others = naturalOrder(v.rank());
  if (dim != -1)
    std::erase(others, axisAmong(dim, v.rank()));
  return v * (c.tensor("g") / (others.empty() ? abs(v) : vectorNorm(v, keep(others))));
}

constexpr Op kOps[] = {
    {"layer_norm native_layer_norm", layerNormed},
    {"rms_norm", rmsNormed},
    {"group_norm native_group_norm", groupNormed},
    {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional "
     "_native_batch_norm_legit_no_training",
     batchNormed},
    {"instance_norm", instanceNormed},
    {"_weight_norm _weight_norm_interface", weightNormed},
};

} // namespace

std::span<const Op> normOps() { return kOps; }

} // namespace ingot::importer
