// Gather, scatter, running totals and sorting along an axis.

#include "ir/along.h"

#include "frontend/graph/op_site.h"

#include <ingot/functional/cumulative.h>
#include <ingot/functional/indexing.h>

namespace ingot {

using ir::Combiner;
using ir::Term;
using mlir::Value;

namespace {

/// A call of `function` on the lines of x along one axis.
class LineSite : public detail::OpSite {
public:
  /// x is the first of the operands.
  LineSite(std::string_view function, Here here, llvm::ArrayRef<Tensor> operands, int axis)
      : OpSite(here, operands), function_(function), x_(operands.front()),
        axis_(axisOf(use(x_), axis)) {
    if (length() > INT32_MAX)
      reject("an axis of fewer than 2^31 elements", x_);
  }

  int64_t axis() const { return axis_; }
  int64_t length() const { return x_.shape()[axis_]; }
  Term numbers() { return use(x_, fmt::format("the operand of {}", function_), {f32, i32}); }

  [[noreturn]] void reject(std::string_view expected, const Tensor& received) const {
    fail("{} needs {}, but got {} {}", function_, expected, toString(received.dtype()),
         toString(received.shape()));
  }

  /// With one axis at most after the lines' own, as the ops need.
  Term merged(Value value) {
    ir::Dims shape(ir::shapeOf(value).take_front(axis_ + 1));
    if (const int64_t inner = ir::product(ir::shapeOf(value).drop_front(axis_ + 1)); inner > 1)
      shape.push_back(inner);
    return builder().reshape(value, shape);
  }

  Term indices(const Tensor& tensor) {
    const Term value = use(tensor);
    if (tensor.dtype() != i32 || tensor.rank() != x_.rank())
      reject(fmt::format("i32 indices of the rank of {}", toString(x_.shape())), tensor);
    return value;
  }

  ir::Dims withLength(llvm::ArrayRef<int64_t> shape, int64_t length) const {
    ir::Dims changed(shape);
    changed[axis_] = length;
    return changed;
  }

  /// Indices [count, taps], or their weights, for every line.
  Term forAllLines(const Tensor& taps) {
    const int64_t count = elementCount(taps.shape());
    const Value line = builder().reshape(use(taps), withLength(ir::Dims(x_.rank(), 1), count));
    return merged(broadcast(line, withLength(x_.shape(), count), ""));
  }

  /// The f32 x, whose lines `indices` [count, taps] must serve.
  Term tableFor(const Tensor& indices) {
    if (indices.dtype() != i32 || indices.rank() != 2)
      reject("i32 indices [count, taps]", indices);
    return merged(use(x_, fmt::format("the operand of {}", function_), {f32}));
  }

  /// A table of constants that are all in range needs no check at run time.
  bool needsCheck(Value indices) const {
    while (auto view = indices.getDefiningOp<ir::View>())
      indices = view->getOperand(0);
    auto table = indices.getDefiningOp<ir::ConstantOp>();
    return !table || llvm::any_of(table.getValue().getValues<int32_t>(),
                                  [&](int32_t index) { return index < 0 || index >= length(); });
  }

  /// The elements of x at `indices`, which have its shape but for the axis, and are in range.
  Selection select(Value indices) {
    ir::Builder& b = builder();
    const Value table = merged(use(x_));
    const Value values = ir::gatherAlong(b, table, merged(indices), axis_);
    return {finish(b.reshape(values, ir::shapeOf(indices))), finish(indices)};
  }

private:
  std::string_view function_;
  Tensor x_;
  int64_t axis_;
};

Combiner combinerOf(ScatterReduction reduction) {
  constexpr std::array kCombiners = {Combiner::replace, Combiner::sum, Combiner::product,
                                     Combiner::sum,     Combiner::max, Combiner::min};
  return kCombiners.at(static_cast<size_t>(reduction));
}

Tensor running(LineSite& site, Combiner combiner, Value decay = {}) {
  const Value x = site.numbers();
  const Value totals =
      ir::cumulate(site.builder(), combiner, site.merged(x), site.axis(), false, decay);
  return site.finish(site.builder().reshape(totals, ir::shapeOf(x)));
}

Selection runningExtreme(LineSite& site, Combiner combiner) {
  const Tensor extremes = running(site, combiner);
  ir::Builder& b = site.builder();
  const Value x = site.merged(site.numbers());
  const Value sets = ir::setsExtreme(b, x, site.merged(site.use(extremes)));
  const Value own = b.onlyWhere(sets, b.iota(ir::shapeOf(x), site.axis()));
  const Value latest = ir::cumulate(b, Combiner::max, own, site.axis());
  return {extremes, site.finish(b.reshape(latest, extremes.shape()))};
}

Selection firstInOrder(LineSite& site, int64_t count, bool descending) {
  ir::Builder& b = site.builder();
  const Value x = site.numbers();
  auto order = llvm::to_vector(llvm::seq(ir::rankOf(x)));
  std::swap(order[site.axis()], order.back());
  const Value rows = b.transpose(x, order);
  ir::Dims shape(ir::shapeOf(rows));
  shape.back() = count;
  const Value indices =
      b.apply<ir::ArgsortOp>(site.typeOf(Shape(shape.begin(), shape.end()), i32), rows, descending);
  return site.select(b.transpose(indices, order));
}

} // namespace

Tensor gather(const Tensor& x, int axis, const Tensor& indices, Here here) {
  LineSite site("gather", here, {x, indices}, axis);
  ir::Builder& b = site.builder();
  const Value given = site.indices(indices);
  const int64_t count = indices.size(axis);
  const ir::Dims lines = site.commonShape("match the lines of", site.withLength(x.shape(), 1),
                                          site.withLength(indices.shape(), 1));
  const ir::Dims shape = site.withLength(lines, count);
  const Value table =
      site.merged(site.broadcast(site.use(x), site.withLength(lines, site.length()), ""));
  const Value picks = site.merged(site.broadcast(given, shape, ""));
  const Value picked =
      b.apply<ir::GatherAlongOp>(ir::typeOf(picks).clone(ir::elementOf(table)), table, picks,
                                 Value(), site.axis(), site.needsCheck(given));
  return site.finish(b.reshape(picked, shape));
}

Tensor indexSum(const Tensor& x, int axis, const Tensor& indices, const Tensor& weights,
                Here here) {
  LineSite site("indexSum", here, {x, indices, weights}, axis);
  ir::Builder& b = site.builder();
  const Value table = site.tableFor(indices);
  if (weights.dtype() != f32 || weights.shape() != indices.shape())
    site.reject(fmt::format("f32 weights {}", toString(indices.shape())), weights);
  const Value picks = site.forAllLines(indices);
  const Value sums = b.apply<ir::GatherAlongOp>(
      ir::typeOf(table).clone(site.withLength(ir::shapeOf(table), indices.size(0))), table, picks,
      site.forAllLines(weights), site.axis(), site.needsCheck(picks));
  return site.finish(b.reshape(sums, site.withLength(x.shape(), indices.size(0))));
}

Selection indexMax(const Tensor& x, int axis, const Tensor& indices, Here here) {
  LineSite site("indexMax", here, {x, indices}, axis);
  ir::Builder& b = site.builder();
  const Value table = site.tableFor(indices);
  const Value picks = site.forAllLines(indices);
  const Value winners = b.apply<ir::ArgmaxAlongOp>(
      ir::typeOf(picks).clone(site.withLength(ir::shapeOf(table), indices.size(0))), table, picks,
      site.axis(), site.needsCheck(picks));
  return site.select(b.reshape(winners, site.withLength(x.shape(), indices.size(0))));
}

Tensor scatter(const Tensor& x, int axis, const Tensor& indices, const Operand& updates,
               const ScatterOptions& options, Here here) {
  LineSite site("scatter", here, {x, indices, updates.tensor}, axis);
  ir::Builder& b = site.builder();
  const Value given = site.indices(indices);
  const bool averages = options.reduction == ScatterReduction::mean;
  if (averages && x.dtype() != f32)
    site.reject("f32 for a mean", x);
  const ir::Dims shape = site.withLength(x.shape(), indices.size(axis));
  const Value picks = site.merged(site.broadcast(given, shape, "the indices "));
  const Value news = updates.isNumber ? site.constant({}, x.dtype(), updates.number)
                                      : site.use(updates.tensor, "the updates", {x.dtype()});

  // Booleans go as 0 and 1.
  const mlir::Type element = ir::elementOf(news).isF32() ? ir::elementOf(news) : b.getI32Type();
  const Value terms = b.cast(site.merged(site.broadcast(news, shape, "the updates ")), element);
  Value base = b.cast(site.merged(site.use(x)), element);
  auto into = [&](Combiner combiner, Value start, Value each) {
    return b.apply<ir::ScatterAlongOp>(start.getType(), combiner, start, picks, each, site.axis(),
                                       site.needsCheck(given));
  };
  const Combiner combiner = combinerOf(options.reduction);
  const Value self = b.like(base, options.includeSelf ? 1 : 0);
  const Value counts = into(Combiner::sum, self, b.like(terms, 1));
  if (!options.includeSelf && combiner != Combiner::replace) {
    const Value isUntouched = b.compare(ir::Comparison::eq, counts, 0.0);
    base = b.select(isUntouched, base, b.like(base, ir::identityOf(combiner, element)));
  }
  Term result = into(combiner, base, terms);
  if (averages)
    result = result / b.apply<ir::MaxOp>(counts, b.like(counts, 1));
  return site.finish(b.reshape(b.cast(result, ir::elementOf(news)), x.shape()));
}

Tensor cumsum(const Tensor& x, int axis, Here here) {
  LineSite site("cumsum", here, x, axis);
  return running(site, Combiner::sum);
}

Tensor cumprod(const Tensor& x, int axis, Here here) {
  LineSite site("cumprod", here, x, axis);
  return running(site, Combiner::product);
}

Selection cummax(const Tensor& x, int axis, Here here) {
  LineSite site("cummax", here, x, axis);
  return runningExtreme(site, Combiner::max);
}

Selection cummin(const Tensor& x, int axis, Here here) {
  LineSite site("cummin", here, x, axis);
  return runningExtreme(site, Combiner::min);
}

Tensor linearRecurrence(const Tensor& x, const Operand& decay, int axis, Here here) {
  LineSite site("linearRecurrence", here, {x, decay.tensor}, axis);
  if (x.dtype() != f32)
    site.reject("an f32 tensor", x);
  const Value factors = decay.isNumber ? site.constant({}, f32, decay.number)
                                       : site.use(decay.tensor, "a decay", {f32});
  return running(site, Combiner::sum,
                 site.merged(site.broadcast(factors, x.shape(), "the decay ")));
}

Selection sort(const Tensor& x, const SortOptions& options, Here here) {
  LineSite site("sort", here, x, options.axis);
  return firstInOrder(site, site.length(), options.descending);
}

Tensor argsort(const Tensor& x, const SortOptions& options, Here here) {
  LineSite site("argsort", here, x, options.axis);
  return firstInOrder(site, site.length(), options.descending).indices;
}

Selection topK(const Tensor& x, int64_t k, const TopKOptions& options, Here here) {
  LineSite site("topK", here, x, options.axis);
  if (k < 1 || k > site.length())
    site.fail("topK needs a k from 1 to the {} of axis {} of {}, but got {}", site.length(),
              options.axis, toString(x.shape()), k);
  return firstInOrder(site, k, options.largest);
}

} // namespace ingot
