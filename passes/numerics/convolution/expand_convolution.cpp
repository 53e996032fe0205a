// Replaces the three convolutions by matmuls whose left operand is a view of a padded tensor: a row
// for each window. Groups are the matmul's batch, and a depthwise convolution is elementwise. Needs
// the precision pass, whose roundings it keeps.
//
// A convolution and its filter gradient share the padded tensor but not the view, so a device that
// must store the view does not keep it for the backward pass. A transposed convolution is one
// product for each run of phases (convolution/phases.h). A large one of 3 x 3 works on transformed
// tiles instead (convolution/winograd.h), over three axes too (convolution/planes.h).
//
//   %y = ingot.convolution %x, %w   =>   %padded = ingot.concat %zeros, %x, %zeros
//                                        %rows = ingot.reshape (ingot.windows %padded)
//                                        %y = ingot.matmul %rows, (ingot.reshape %w)

#include "ir/transforms/ordering.h"
#include "ir/transforms/vmap.h"
#include "passes/numerics/convolution/phases.h"
#include "passes/numerics/convolution/planes.h"
#include "passes/numerics/convolution/winograd.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// A CPU packs no operand of a product with so few columns (codegen/cpu/direct_product.h).
constexpr int64_t kMostNarrowColumns = 32;

class Expansion {
public:
  /// One of the three tensors is the op's result.
  template <class Op>
  Expansion(Op op, Padder& padder, Value x, Value weight, Value y, Value bias = {})
      : b_(Builder::before(op)), padder_(padder), x_(x), weight_(weight), y_(y), bias_(bias),
        element_(elementOf(op)), groups_(op.getGroups()), axes_(rankOf(x) - 2) {
    for (const int64_t axis : llvm::seq(axes_))
      slides_.push_back({spatialOf(y)[axis], shapeOf(weight)[axis], op.getStrides()[axis],
                         op.getDilations()[axis], op.getPadding()[axis]});
    if (Winograd::suits(op, groups_) && Winograd::pays(slides_, x, y))
      winograd_.emplace(b_, padder, slides_, x, weight, y,
                        [this](Value sums) { return finished(sums); });
  }

  Value convolution() {
    if (winograd_)
      return winograd_->convolution();
    const Value windows = windowsOfX();
    if (isDepthwise()) {
      Dims taps(1 + axes_, 1);
      llvm::append_range(taps, shapeOf(weight_).take_front(axes_));
      taps.push_back(groups_);
      return sumOverTaps(windows, b_.reshape(weight_, taps));
    }
    const Value rows = rowsOf(windows);
    return multiply(rows, byGroup(weight_), [&](Value sums) { return ungrouped(sums, y_); });
  }

  Value filterGradient() {
    if (winograd_)
      return winograd_->filterGradient();
    const Value windows = windowsOfX();
    if (!isDepthwise()) {
      const Value columns = b_.transpose(rowsOf(windows));
      return multiply(columns, byGroup(y_), [&](Value sums) { return ungrouped(sums, weight_); });
    }
    Dims perWindow(shapeOf(y_));
    perWindow.insert(perWindow.end() - 1, axes_, 1);
    const Term wide = widened(windows);
    // The sum runs along one axis first, which an index map can follow.
    const Value lines = b_.reduce(Reducer::sum, wide * b_.reshape(widened(y_), perWindow), {axes_});
    const Value sums = b_.reduce(Reducer::sum, lines, llvm::to_vector(llvm::seq(axes_)));
    return finished(b_.reshape(sums, shapeOf(weight_)));
  }

  Value transposedConvolution() {
    if (winograd_)
      return winograd_->transposedConvolution();
    SmallVector<Padder::Slides> reached(axes_);
    for (const int64_t axis : llvm::seq(axes_))
      phases_.push_back(phasesOf(slides_[axis], spatialOf(x_)[axis]));
    for (auto [slides, runs] : llvm::zip(reached, phases_))
      for (Phases& run : runs)
        if (run.slide.size > 0)
          slides.push_back(&run.slide);
    y_ = padder_.pad(b_, y_, reached);
    return joinPhases(b_, interleave({}), spatialOf(x_));
  }

private:
  bool isDepthwise() const {
    return groups_ > 1 && groups_ == shapeOf(x_).back() && groups_ == shapeOf(y_).back();
  }

  Value windowsOfX() {
    const auto slides =
        llvm::map_to_vector(slides_, [](Slide& slide) { return Padder::Slides{&slide}; });
    const Value padded = padder_.pad(b_, x_, slides);
    return windowsOf(b_, padded, slides_);
  }

  Term widened(Value x) { return b_.cast(x, b_.getF32Type()); }

  /// The f32 sums with the bias, rounded.
  Value finished(Value sums) {
    return b_.cast(bias_ ? b_(sums) + widened(bias_) : b_(sums), element_);
  }

  Value sumOverTaps(Value windows, Value filter) {
    return finished(
        reduceTaps(b_, Reducer::sum, {widened(windows), widened(filter)}, axes_, productOf));
  }

  /// The shape of one matrix for each group.
  Dims matrices(int64_t rows, int64_t columns) const {
    return groups_ > 1 ? Dims{groups_, rows, columns} : Dims{rows, columns};
  }

  /// [..., groups n] -> [groups, ..., n] -> matrices of that many columns.
  Value byGroup(Value x, int64_t columns) {
    Dims split(shapeOf(x));
    split.back() /= groups_;
    split.insert(split.end() - 1, groups_);
    auto order = llvm::to_vector(llvm::seq(std::ssize(split)));
    std::rotate(order.begin(), order.end() - 2, order.end() - 1);
    return regroup(b_, x, split, order, matrices(countOf(x) / groups_ / columns, columns));
  }
  Value byGroup(Value x) { return byGroup(x, shapeOf(x).back() / groups_); }
  Value rowsOf(Value windows) {
    return byGroup(windows, product(shapeOf(windows).take_back(axes_ + 1)) / groups_);
  }

  /// The inverse of `byGroup(model)`.
  Value ungrouped(Value x, Value model) {
    const ArrayRef<int64_t> matrix = shapeOf(x).take_back(2);
    return regroup(b_, x, {groups_, matrix[0], matrix[1]}, {1, 0, 2}, shapeOf(model));
  }

  /// Transposes a filter's matrices. If a kernel will read them in place, they are stored as a
  /// forward filter is, with the columns of all groups side by side.
  Value rightOperand(Value columns) {
    const auto module = columns.getDefiningOp()->getParentOfType<mlir::ModuleOp>();
    if (!Target::of(module).fusesIntoMatmul || shapeOf(columns).end()[-2] > kMostNarrowColumns)
      return b_.transpose(columns);
    const int64_t depth = shapeOf(columns).back();
    const Value all = b_.transpose(b_.reshape(columns, {countOf(columns) / depth, depth}));
    return byGroup(b_.apply<CopyOp>(all));
  }

  /// The product in the layout that `arrange` gives it, with the bias, rounded.
  Value multiply(Value lhs, Value rhs, llvm::function_ref<Value(Value)> arrange) {
    if (!bias_ || (groups_ == 1 && shapeOf(rhs).back() == countOf(bias_)))
      return arrange(b_.matmul(lhs, rhs, bias_, element_));
    return finished(arrange(b_.matmul(lhs, rhs)));
  }

  /// [batch, (step, phase)..., channels] for the phases chosen on the first axes, and all others.
  Value interleave(SmallVector<Phases> chosen) {
    const int64_t axis = std::ssize(chosen);
    if (axis == axes_)
      return piece(chosen);
    SmallVector<Value> pieces;
    chosen.emplace_back();
    for (const Phases& run : phases_[axis]) {
      chosen.back() = run;
      pieces.push_back(interleave(chosen));
    }
    return b_.concat(pieces, 2 + 2 * axis);
  }

  Value piece(ArrayRef<Phases> chosen) {
    const int64_t batch = shapeOf(x_).front();
    const int64_t channels = shapeOf(x_).back();
    Dims shape = {batch};
    Dims taps = {1};
    // The product is [groups, batch, step..., phase..., channels / groups].
    Dims split = {groups_, batch};
    Dims order = {1};
    for (auto [axis, run] : llvm::zip(llvm::seq(axes_), chosen)) {
      shape.append({run.slide.count, std::ssize(run.taps)});
      taps.append({1, std::ssize(run.taps)});
      split.insert(split.begin() + 2 + axis, run.slide.count);
      split.push_back(std::ssize(run.taps));
      order.append({2 + axis, 2 + axes_ + axis});
    }
    shape.push_back(channels);
    split.push_back(channels / groups_);
    order.append({0, 2 + 2 * axes_});

    const auto slides = llvm::map_to_vector(chosen, [](const Phases& run) { return run.slide; });
    if (llvm::any_of(slides, [](const Slide& slide) { return slide.size == 0; }))
      return finished(b_.constant(shape, b_.getF32Type(), 0));
    const Value windows = windowsOf(b_, y_, slides);
    if (isDepthwise()) {
      llvm::append_range(taps, shapeOf(windows).take_back(axes_ + 1));
      const Value filter = b_.reshape(filterOf(b_, weight_, 1, chosen), taps);
      return sumOverTaps(withPhases(b_, windows, axes_), filter);
    }
    const Value rows = rowsOf(windows);
    const Value filter = filterOf(b_, weight_, groups_, chosen);
    const int64_t depth = shapeOf(rows).back();
    const Value columns = b_.reshape(filter, matrices(countOf(filter) / groups_ / depth, depth));
    return multiply(rows, rightOperand(columns),
                    [&](Value sums) -> Value { return regroup(b_, sums, split, order, shape); });
  }

  Builder b_;
  Padder& padder_;
  Value x_, weight_, y_, bias_;
  Type element_;
  int64_t groups_;
  int64_t axes_;
  SmallVector<Slide> slides_;
  std::optional<Winograd> winograd_;
  /// The phases of each axis of a transposed convolution.
  std::vector<std::vector<Phases>> phases_;
};

Value expand(Operation* any, Padder& padder) {
  if (auto op = mlir::dyn_cast<ConvolutionOp>(any))
    return Expansion(op, padder, op.getX(), op.getWeight(), op, op.getBias()).convolution();
  if (auto op = mlir::dyn_cast<FilterGradientOp>(any))
    return Expansion(op, padder, op.getX(), op, op.getY()).filterGradient();
  auto op = mlir::cast<TransposedConvolutionOp>(any);
  return Expansion(op, padder, op, op.getWeight(), op.getY(), op.getBias()).transposedConvolution();
}

} // namespace

void expandConvolution(mlir::ModuleOp module) {
  for (Function entry : module.getOps<Function>()) {
    convolveByPlanes(entry.front());
    Padder padder;
    for (Operation& op : entry.front()) {
      if (!isConvolution(&op))
        continue;
      // The experts are the convolution's groups, and not axis 0 as `ingot.experts` promises.
      op.removeDiscardableAttr(kExperts);
      op.getResult(0).replaceAllUsesWith(expand(&op, padder));
    }
    eraseDeadOps(entry.front());
  }
}

} // namespace ingot::passes
