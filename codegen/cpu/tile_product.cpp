#include "codegen/cpu/tile_product.h"

#include <fmt/format.h>

namespace ingot::codegen::cpu {
namespace {

constexpr int64_t kUnroll = 4;

/// The depth is cut into this many stretches, each with its share of the prefetches. Issued all at
/// once they would fill the queue of outstanding misses and stall the tile.
constexpr int64_t kStretches = 8;

class TileEmitter {
public:
  TileEmitter(KernelBuilder& k, Tile tile, const Matrix& c, const Matrix& a, const Matrix& b)
      : k_(k), tile_(tile), c_(c), a_(a), b_(b) {}

  void run(Val depth, Val accumulates, llvm::ArrayRef<Prefetch> prefetches) {
    Vals sums = k_.choose(
        accumulates, [&] { return forSums([&](Pointer at, size_t) { return k_.load(at); }); },
        [&] { return Vals(tile_.rows * tile_.vectors, k_.constant(0)); });

    const int64_t stretches = prefetches.empty() ? 1 : kStretches;
    const Val stretch = depth / (stretches * kUnroll) * kUnroll;
    sums = k_.fold(0, stretches, 1, sums, [&](Val i, const Vals& partial) {
      for (const Prefetch& prefetch : prefetches)
        issue(prefetch, i);
      const Val begin = i * stretch;
      return addTerms(begin, begin + stretch, kUnroll, partial);
    });
    sums = addTerms(stretch * stretches, depth, 1, sums);
    forSums([&](Pointer at, size_t i) {
      k_.store(at, sums[i]);
      return sums[i];
    });
  }

private:
  Vals forSums(llvm::function_ref<Val(Pointer, size_t)> visit) {
    Vals results;
    for (int64_t row = 0; row < tile_.rows; ++row)
      for (int64_t vector = 0; vector < tile_.vectors; ++vector)
        results.push_back(visit(c_.at(row, vector * k_.lanes), results.size()));
    return results;
  }

  Vals addTerms(Val begin, Val end, int64_t unroll, const Vals& initial) {
    return k_.fold(begin, end, unroll, initial, [&](Val first, Vals sums) {
      const Matrix a = a_.from(0, first);
      const Matrix b = b_.from(first, 0);
      for (int64_t term = 0; term < unroll; ++term) {
        Vals right;
        for (int64_t vector = 0; vector < tile_.vectors; ++vector)
          right.push_back(k_.load(b.at(term, vector * k_.lanes)));
        for (int64_t row = 0; row < tile_.rows; ++row) {
          const Val left = k_.load(a.at(row, term), 0);
          for (int64_t vector = 0; vector < tile_.vectors; ++vector) {
            Val& sum = sums[row * tile_.vectors + vector];
            sum = fma(left, right[vector], sum);
          }
        }
      }
      return sums;
    });
  }

  void issue(const Prefetch& prefetch, Val stretch) {
    const int64_t share = llvm::divideCeil(prefetch.rows, kStretches);
    const Pointer first =
        Pointer{prefetch.address, k_.getI8Type()} + stretch * (share * prefetch.rowBytes);
    for (int64_t row = 0; row < share; ++row)
      for (int64_t line = 0; line < prefetch.lines; ++line)
        k_.prefetch(first + (row * prefetch.rowBytes + line * kCacheLine));
  }

  KernelBuilder& k_;
  Tile tile_;
  Matrix c_, a_, b_;
};

} // namespace

Pointer Matrix::at(Num row, Num column) const {
  Emitter& e = start.address.emitter();
  const Val down = e.index(row) * rowStride;
  return start + (down + e.index(column) * columnStride);
}

// A function of its own gets all the registers, and is compiled once however often it is called.
void multiplyTile(KernelBuilder& k, Tile tile, const Matrix& c, const Matrix& a, const Matrix& b,
                  Num depth, Val accumulates, llvm::ArrayRef<Prefetch> prefetches) {
  std::string name = fmt::format("tile_{}x{}_c{}_a{}x{}_b{}", tile.rows, tile.vectors, c.rowStride,
                                 a.rowStride, a.columnStride, b.rowStride);
  Vals arguments = {c.start.address, a.start.address, b.start.address, k.index(depth), accumulates};
  const size_t firstPrefetch = arguments.size();
  for (const Prefetch& prefetch : prefetches) {
    name += fmt::format("_p{}x{}x{}", prefetch.rowBytes, prefetch.rows, prefetch.lines);
    arguments.push_back(prefetch.address);
  }
  k.call(name, arguments, [&](const Vals& parameters) {
    std::array matrices = {c, a, b};
    for (auto [matrix, address] : llvm::zip(matrices, parameters))
      matrix.start.address = address;
    llvm::SmallVector<Prefetch> own(prefetches);
    for (auto [prefetch, address] : llvm::zip(own, llvm::drop_begin(parameters, firstPrefetch)))
      prefetch.address = address;
    TileEmitter(k, tile, matrices[0], matrices[1], matrices[2])
        .run(parameters[3], parameters[4], own);
  });
}

void multiply(KernelBuilder& k, const Matrix& c, const Matrix& a, const Matrix& b, int64_t rows,
              int64_t columns, int64_t depth, bool accumulates) {
  // A tile one vector wide would wait for its loads, so four vectors are two and two.
  const int64_t vectors = columns / k.lanes;
  const int64_t tileVectors = vectors % kTileVectors == 1 && vectors % 2 == 0 ? 2 : kTileVectors;
  auto forTiles = [&](int64_t size, int64_t step, llvm::function_ref<void(Val, int64_t)> body) {
    k.forRange(0, size / step * step, step, [&](Val start) { body(start, step); });
    if (size % step > 0)
      body(k.index(size / step * step), size % step);
  };
  forTiles(vectors, tileVectors, [&](Val vector, int64_t width) {
    const Val column = vector * k.lanes;
    forTiles(rows, tileRows(k.target), [&](Val row, int64_t height) {
      const Matrix target = c.from(row, column);
      const Matrix left = a.from(row, 0);
      const Matrix right = b.from(0, column);
      multiplyTile(k, {height, width}, target, left, right, depth,
                   Num(accumulates ? 1 : 0).as(k, k.getI1Type()));
    });
  });
}

} // namespace ingot::codegen::cpu
