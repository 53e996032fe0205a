#include "tests/conformance/random_graph.h"

#include <ingot/vision.h>

#include <array>
#include <cmath>
#include <numeric>

namespace ingot::test {
namespace {

constexpr int64_t kMostElements = 4000;

// Every rule keeps its result near 1 in size, and draws in separate statements: C++ leaves the
// order of arguments open, and a seed must give one graph.
class Grower {
public:
  Grower(Experiment& experiment, bool smooth, bool images)
      : e_(experiment), smooth_(smooth), images_(images) {}

  void run(int ops, const Tensor& start) {
    values_.push_back({start.defined() ? start : fresh(anyShape())});
    for (int i = 0; i < ops; ++i) {
      // Mostly the latest values, for chains; sometimes an old one, for fan-out.
      const auto count = std::ssize(values_);
      const int64_t back = e_.draw(e_.draw(4) == 0 ? count : std::min<int64_t>(count, 2));
      const Tensor x = take(count - 1 - back);
      const auto rule = images_ && e_.draw(3) == 0 ? kImageRules.at(e_.draw(kImageRules.size()))
                                                   : kRules.at(e_.draw(kRules.size()));
      auto apply = [&] { return (this->*rule)(x); };
      const int64_t region = e_.draw(10);
      values_.push_back({region == 0 ? fp32(apply) : region == 1 ? recompute(apply) : apply()});
    }
    for (const Value& value : values_)
      if (!value.used || e_.draw(8) == 0)
        e_.observe(value.tensor);
  }

private:
  struct Value {
    Tensor tensor;
    bool used = false;
  };

  Tensor take(int64_t index) {
    values_[index].used = true;
    return values_[index].tensor;
  }

  int64_t anySize() {
    constexpr std::array<int64_t, 10> kSizes = {1, 1, 2, 3, 4, 5, 7, 16, 17, 35};
    return kSizes.at(e_.draw(kSizes.size()));
  }

  /// A size that `others` elements can be multiplied by.
  int64_t sizeBeside(int64_t others) {
    return std::min(anySize(), std::max<int64_t>(kMostElements / others, 1));
  }

  Shape anyShape() {
    Shape shape;
    for (int64_t rank = 1 + e_.draw(4); rank > 0; --rank)
      shape.push_back(sizeBeside(elementCount(shape)));
    return shape;
  }

  int anyAxis(const Tensor& x) { return static_cast<int>(e_.draw(x.rank())); }
  Tensor fresh(const Shape& shape) {
    return e_.draw(2) == 0 ? e_.input(shape) : e_.parameter(shape);
  }
  static Tensor ranked(const Tensor& x) { return x.rank() > 0 ? x : reshape(x, {1}); }

  /// An earlier value of x's shape, or a new one that broadcasts to it.
  Tensor partner(const Tensor& x) {
    for (int64_t i = 0; i < std::ssize(values_); ++i)
      if (values_[i].tensor.shape() == x.shape() && e_.draw(3) == 0)
        return take(i);
    Shape shape(x.shape().begin() + e_.draw(x.rank() + 1), x.shape().end());
    for (int64_t& size : shape)
      size = e_.draw(3) == 0 ? 1 : size;
    return fresh(shape);
  }

  Tensor unary(const Tensor& x) {
    switch (e_.draw(smooth_ ? 7 : 9)) {
    case 0:
      return tanh(x);
    case 1:
      return exp(-(x * x));
    case 2:
      return log(x * x + 1);
    case 3:
      return sqrt(x * x + 0.5);
    case 4:
      return sin(x) - cos(x);
    case 5:
      return erf(x);
    case 6:
      return gelu(x);
    case 7:
      return abs(x - 0.3);
    default:
      return x - floor(x + 0.37);
    }
  }

  Tensor binary(const Tensor& x) {
    const Tensor y = partner(x);
    switch (e_.draw(smooth_ ? 4 : 6)) {
    case 0:
      return (x + y) * 0.7;
    case 1:
      return y - x;
    case 2:
      return x * tanh(y);
    case 3:
      return x / (y * y + 1);
    case 4:
      return maximum(x, y + 0.1) - minimum(y, 0.2);
    default:
      return where((x > y + 0.1) | !(y < 0.6), x, y * 0.5);
    }
  }

  Tensor permuted(const Tensor& x) {
    std::vector<int> order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    for (int i = 1; i < x.rank(); ++i)
      std::swap(order[i], order[e_.draw(i + 1)]);
    return permute(x, order);
  }

  Tensor reshaped(const Tensor& x) {
    Shape shape(1 + e_.draw(4), 1);
    int64_t rest = elementCount(x.shape());
    for (int64_t factor = 2; rest > 1; ++factor)
      for (; rest % factor == 0; rest /= factor)
        shape[e_.draw(std::ssize(shape))] *= factor;
    return reshape(x, shape);
  }

  Tensor repeated(const Tensor& x) {
    Shape shape = x.shape();
    const auto axis = shape.insert(shape.begin() + e_.draw(x.rank() + 1), 1);
    const Tensor widened = reshape(x, shape);
    *axis = sizeBeside(elementCount(shape));
    return x.rank() < 4 ? broadcast(widened, shape) : x * 0.9;
  }

  Tensor sliced(const Tensor& any) {
    const Tensor x = ranked(any);
    const int axis = anyAxis(x);
    const int64_t start = e_.draw(x.size(axis));
    return slice(x, axis, start, start + 1 + e_.draw(x.size(axis) - start));
  }

  Tensor joined(const Tensor& any) {
    const Tensor x = ranked(any);
    if (elementCount(x.shape()) > kMostElements / 2)
      return sliced(x);
    const int axis = anyAxis(x);
    const Tensor other = broadcast(partner(x), x.shape());
    return concat({other, slice(x, axis, 0, 1), x}, axis);
  }

  Tensor reduced(const Tensor& x) {
    Axes axes(std::vector<int>{});
    for (int axis = 0; axis < x.rank(); ++axis)
      if (e_.draw(2) == 0)
        axes.list->push_back(axis);
    axes.kept = e_.draw(2) == 0;
    // An input of its own breaks the ties that a broadcast makes.
    if (!smooth_ && e_.draw(3) == 0)
      return max(x + e_.input(x.shape()), axes);
    return mean(x, axes);
  }

  Tensor normalised(const Tensor& any) {
    const Tensor x = ranked(any);
    const int axis = anyAxis(x);
    if (e_.draw(2) == 0)
      return softmax(x, axis);
    const Tensor centred = x - mean(x, keep(axis));
    return centred / sqrt(mean(centred * centred, keep(axis)) + 1);
  }

  Tensor linear(const Tensor& any) {
    const Tensor x = ranked(any);
    const int64_t width = sizeBeside(elementCount(x.shape()) / x.size(-1));
    const double deviation = 1 / std::sqrt(static_cast<double>(x.size(-1)));
    const Tensor weight = e_.draw(2) == 0 ? e_.parameter({x.size(-1), width}, deviation)
                                          : transpose(e_.parameter({width, x.size(-1)}, deviation));
    return matmul(x, weight, e_.draw(2) == 0 ? e_.parameter({width}) : Tensor());
  }

  Tensor gram(const Tensor& x) {
    if (x.rank() < 2 || elementCount(x.shape()) / x.size(-1) * x.size(-2) > kMostElements)
      return linear(x);
    return matmul(tanh(x), transpose(x)) / static_cast<double>(x.size(-1));
  }

  Tensor residual(const Tensor& any) {
    const Tensor x = ranked(any);
    if (x.size(-1) > 64)
      return unary(x);
    return x + matmul(tanh(x), e_.parameter({x.size(-1), x.size(-1)}, 0.1));
  }

  Tensor picked(const Tensor& any) {
    const Tensor x = ranked(any);
    const int64_t count = sizeBeside(elementCount(x.shape()) / x.size(0));
    return ingot::take(x, e_.integers({count}, x.size(0)));
  }

  Tensor dropped(const Tensor& x) { return nn::dropout(e_.scope(), x, 0.25); }

  Tensor classified(const Tensor& x) {
    const Tensor logits = e_.draw(2) == 0 ? linear(x) : ranked(x);
    const Shape shape(logits.shape().begin(), logits.shape().end() - 1);
    // Label 1 is the ignored one.
    return crossEntropyPerLabel(logits, e_.integers(shape, logits.size(-1)), 1) * 0.3;
  }

  /// One or two spatial axes, and room to grow.
  Tensor image(const Tensor& any) {
    Tensor x = ranked(any);
    while (x.rank() != 3 && x.rank() != 4)
      x = reshaped(x);
    for (int axis = 0; axis < x.rank(); ++axis)
      x = slice(x, axis, 0, std::min<int64_t>(x.size(axis), axis == 0 ? 2 : 6));
    return x;
  }

  static Spatial perAxis(const Tensor& x, const std::function<int64_t(int axis)>& number) {
    const int64_t first = number(0);
    return x.rank() == 3 ? Spatial(first) : Spatial(first, number(1));
  }

  Tensor convolved(const Tensor& any) {
    const Tensor x = image(any);
    const bool transposed = e_.draw(3) == 0;
    nn::ConvOptions options;
    options.kernel = perAxis(x, [&](int) { return 1 + e_.draw(3); });
    options.stride = perAxis(x, [&](int) { return 1 + e_.draw(3); });
    options.dilation = perAxis(x, [&](int) { return 1 + e_.draw(2); });
    options.padding = perAxis(x, [&](int axis) {
      const int64_t reach = (options.kernel.list[axis] - 1) * options.dilation.list[axis];
      if (transposed)
        return e_.draw(reach / 2 + 1);
      return std::max(e_.draw(3), (reach + 2 - x.size(axis + 1)) / 2);
    });
    options.groups = std::gcd(x.size(-1), std::array{1, 2, 60}.at(e_.draw(3)));
    options.bias = e_.draw(2) == 0;
    const int64_t outputs = options.groups * (1 + e_.draw(2));
    return transposed ? nn::transposedConv(e_.scope(), x, outputs, options)
                      : nn::conv(e_.scope(), x, outputs, options);
  }

  Tensor pooled(const Tensor& any) {
    const Tensor x = image(any);
    PoolOptions options;
    options.kernel = perAxis(x, [&](int axis) { return 1 + e_.draw(x.size(axis + 1)); });
    options.stride = perAxis(x, [&](int) { return 1 + e_.draw(3); });
    options.padding =
        perAxis(x, [&](int axis) { return e_.draw(options.kernel.list[axis] / 2 + 1); });
    options.countsPadding = e_.draw(2) == 0;
    if (!smooth_ && e_.draw(2) == 0)
      return maxPool(x + e_.input(x.shape()), options);
    return averagePool(x, options);
  }

  Tensor enlarged(const Tensor& any) {
    const Tensor x = image(any);
    const Spatial factor = perAxis(x, [&](int) { return 1 + e_.draw(3); });
    return upsample(x, factor, e_.draw(2) == 0 ? Interpolation::nearest : Interpolation::linear);
  }

  Tensor normalisedByChannel(const Tensor& any) {
    const Tensor x = image(any);
    if (e_.draw(2) == 0 && elementCount(x.shape()) > x.size(-1))
      return nn::batchNorm(e_.scope(), x, {.epsilon = 1});
    return nn::groupNorm(e_.scope(), x, std::gcd(x.size(-1), 2), {.epsilon = 1});
  }

  static constexpr std::array kImageRules = {
      &Grower::convolved, &Grower::convolved, &Grower::convolved,          &Grower::pooled,
      &Grower::pooled,    &Grower::enlarged,  &Grower::normalisedByChannel};
  static constexpr std::array kRules = {
      &Grower::unary,      &Grower::unary,      &Grower::binary,   &Grower::binary,
      &Grower::binary,     &Grower::permuted,   &Grower::reshaped, &Grower::repeated,
      &Grower::sliced,     &Grower::joined,     &Grower::reduced,  &Grower::linear,
      &Grower::normalised, &Grower::gram,       &Grower::residual, &Grower::picked,
      &Grower::dropped,    &Grower::classified, &Grower::permuted, &Grower::repeated};

  Experiment& e_;
  bool smooth_;
  bool images_;
  std::vector<Value> values_;
};

} // namespace

void growRandomGraph(Experiment& experiment, int ops, bool smooth, bool images,
                     const Tensor& start) {
  Grower(experiment, smooth, images).run(ops, start);
}

} // namespace ingot::test
