#include "passes/numerics/convolution/winograd.h"

#include "ir/target.h"

#include <cmath>

namespace ingot::passes {

using namespace ingot::ir;

namespace {

constexpr int64_t kTaps = 3;
constexpr int64_t kOutputs = 4;
constexpr int64_t kTile = kOutputs + kTaps - 1;
/// Where the polynomials are evaluated, besides infinity. These lose fewer digits than whole
/// numbers do, and leave A and B exact.
constexpr std::array<double, kTile - 1> kPoints = {0, 0.625, -0.625, 1.5, -1.5};
/// Roughly how many multiply-adds take as long as storing an f32 and loading it again.
constexpr double kCostOfStoring = 50;

using Row = SmallVector<double, kTile>;
using Matrix = SmallVector<Row, kTile>;

/// [kTile, terms]: a polynomial's values at the points. With kOutputs terms, this is A.
Matrix evaluation(int64_t terms) {
  Matrix matrix(kTile, Row(terms, 0));
  for (auto [row, point] : llvm::zip(matrix, kPoints))
    for (auto [power, entry] : llvm::enumerate(row))
      entry = std::pow(point, power);
  matrix.back().back() = 1;
  return matrix;
}

/// G, the transform of the filter.
Matrix filterMatrix() {
  Matrix matrix = evaluation(kTaps);
  for (auto [row, point] : llvm::zip(matrix, kPoints))
    for (const double other : kPoints)
      for (double& entry : row)
        entry /= other == point ? 1 : point - other;
  return matrix;
}

/// B': for each point, the polynomial whose roots are all the others.
Matrix dataMatrix() {
  Matrix matrix(kTile, Row(kTile, 0));
  for (auto [own, row] : llvm::enumerate(matrix)) {
    row.front() = 1;
    for (auto [other, root] : llvm::enumerate(kPoints))
      for (int64_t power = kTile - 1; other != own && power >= 0; --power)
        row[power] = (power > 0 ? row[power - 1] : 0) - root * row[power];
  }
  return matrix;
}

Matrix transposed(const Matrix& matrix) {
  Matrix result(matrix.front().size());
  for (const Row& row : matrix)
    for (auto [column, entry] : llvm::zip_equal(result, row))
      column.push_back(entry);
  return result;
}

/// For each row, the sum of its entries times the slices of x along `axis`.
SmallVector<Value> combine(Builder& b, const Matrix& matrix, Value x, int64_t axis) {
  const auto slices = llvm::map_to_vector(llvm::seq(shapeOf(x)[axis]),
                                          [&](int64_t i) { return b.slice(x, axis, i, 1); });
  llvm::SmallMapVector<uint64_t, Value, 16> constants;
  auto factorOf = [&](double entry) {
    Value& constant = constants[llvm::bit_cast<uint64_t>(entry)];
    return constant = constant ? constant : b.like(slices.front(), entry);
  };
  return llvm::map_to_vector(matrix, [&](const Row& row) {
    Value total;
    // A row's last entry is mostly 1, so the sum starts without a product.
    for (auto [slice, entry] : llvm::reverse(llvm::zip_equal(slices, row))) {
      if (entry == 1)
        total = total ? b(total) + slice : slice;
      else if (entry != 0)
        total = total ? b.apply<FmaOp>(slice, factorOf(entry), total) : slice * factorOf(entry);
    }
    return total;
  });
}

/// Applies `matrix` along both `axes`. Fusion makes all the pieces in one sweep over x, a view of a
/// buffer.
Value transform(Builder& b, const Matrix& matrix, Value x, std::array<int64_t, 2> axes,
                const Winograd::Finish& finish = {}) {
  SmallVector<Value> lines = combine(b, matrix, b.cast(x, b.getF32Type()), axes[0]);
  for (Value& line : lines) {
    SmallVector<Value> pieces = combine(b, matrix, line, axes[1]);
    if (finish)
      llvm::transform(pieces, pieces.begin(), finish);
    line = b.concat(pieces, axes[1]);
  }
  return b.concat(lines, axes[0]);
}

/// Gives x a buffer of its own, since the transforms read each element several times.
Value stored(Builder& b, Value x) { return x.getDefiningOp<ConcatOp>() ? x : b.apply<CopyOp>(x); }

/// Cuts `padded` into tiles and transforms each: [kTile, kTile, tiles, channels].
Value transformTiles(Builder& b, const Matrix& matrix, Value padded, ArrayRef<Slide> tiles) {
  const Value windows = b.transpose(windowsOf(b, stored(b, padded), tiles), {3, 4, 0, 1, 2, 5});
  const ArrayRef<int64_t> shape = shapeOf(windows);
  return b.reshape(transform(b, matrix, windows, {0, 1}),
                   {kTile, kTile, product(shape.slice(2, 3)), shape.back()});
}

/// Correlates `padded` with a transformed `filter`. The result has the shape of `model`.
Value correlate(Builder& b, Value padded, ArrayRef<Slide> tiles, Value filter, Value model,
                const Winograd::Finish& finish) {
  const Value sums = stored(b, b.matmul(transformTiles(b, dataMatrix(), padded, tiles), filter));
  const Dims split = {kTile,          kTile,          shapeOf(model).front(),
                      tiles[0].count, tiles[1].count, shapeOf(model).back()};
  const Value inPlace = b.transpose(b.reshape(sums, split), {2, 3, 0, 4, 1, 5});
  return joinPhases(b, transform(b, transposed(evaluation(kOutputs)), inPlace, {2, 4}, finish),
                    spatialOf(model));
}

int64_t tilesIn(int64_t length) { return llvm::divideCeilSigned(length, kOutputs); }

} // namespace

bool Winograd::suits(Operation* op, int64_t groups) {
  return groups == 1 && (!isHalf(elementOf(op->getOperand(0))) ||
                         !Target::of(op->getParentOfType<mlir::ModuleOp>()).hasTensorCores);
}

bool Winograd::pays(ArrayRef<Slide> slides, Value x, Value y) {
  if (slides.size() != 2 || llvm::any_of(slides, [](const Slide& slide) {
        return slide.size != kTaps || slide.stride != 1 || slide.dilation != 1;
      }))
    return false;
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double tiles = real(shapeOf(y)[0] * tilesIn(slides[0].count) * tilesIn(slides[1].count));
  const double inputs = real(shapeOf(x).back());
  const double outputs = real(shapeOf(y).back());
  const double elements = tiles * (inputs + outputs) + inputs * outputs;
  return kTile * kTile * (tiles * inputs * outputs + kCostOfStoring * elements) <
         kTaps * kTaps * inputs * real(countOf(y));
}

Winograd::Winograd(Builder& b, Padder& padder, ArrayRef<Slide> slides, Value x, Value weight,
                   Value y, Finish finish)
    : b_(b), padder_(padder), x_(x), weight_(weight), y_(y), finish_(std::move(finish)) {
  for (auto [axis, slide] : llvm::enumerate(slides)) {
    results_[axis] = {.count = tilesIn(slide.count), .size = kOutputs, .stride = kOutputs};
    forward_[axis] = {
        .count = tilesIn(slide.count), .size = kTile, .stride = kOutputs, .padding = slide.padding};
    backward_[axis] = {.count = tilesIn(spatialOf(x)[axis]),
                       .size = kTile,
                       .stride = kOutputs,
                       .padding = kTaps - 1 - slide.padding};
  }
}

Value Winograd::paddedX() { return padder_.pad(b_, x_, {{&forward_[0]}, {&forward_[1]}}); }

// Both gradients ask for the same margins, and so share one copy.
Value Winograd::paddedY() {
  return padder_.pad(b_, y_, {{&backward_[0], &results_[0]}, {&backward_[1], &results_[1]}});
}

Value Winograd::convolution() {
  const Value padded = paddedX();
  return correlate(b_, padded, forward_, transform(b_, filterMatrix(), weight_, {0, 1}), y_,
                   finish_);
}

Value Winograd::transposedConvolution() {
  Matrix flipping = filterMatrix();
  for (Row& row : flipping)
    std::ranges::reverse(row);
  const Value padded = paddedY();
  const Value filter = b_.transpose(transform(b_, flipping, weight_, {0, 1}));
  return correlate(b_, padded, backward_, filter, x_, finish_);
}

Value Winograd::filterGradient() {
  const Value inputs = b_.transpose(transformTiles(b_, dataMatrix(), paddedX(), forward_));
  const Value gradients = transformTiles(b_, evaluation(kOutputs), paddedY(), results_);
  const Value sums = stored(b_, b_.matmul(inputs, gradients));
  return transform(b_, transposed(filterMatrix()), sums, {0, 1}, finish_);
}

} // namespace ingot::passes
