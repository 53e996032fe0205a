#include "codegen/cpu/tile_product.h"

#include <fmt/format.h>

namespace ingot::codegen::cpu {
namespace {

/// One prefetch to so many terms is about what memory delivers to a core.
constexpr int64_t kUnroll = 4;

class TileEmitter {
public:
  TileEmitter(KernelBuilder& k, Tile tile, const Matrix& a, const Matrix& b)
      : k_(k), tile_(tile), a_(a), b_(b) {}

  void run(Pointer c, Val rowStride, Val depth, Val accumulates, PrefetchStack::Popper upcoming) {
    llvm::SmallVector<Pointer, 0> places;
    for (int64_t row = 0; row < tile_.rows; ++row) {
      const Pointer line = c + rowStride * row;
      for (int64_t vector = 0; vector < tile_.vectors; ++vector)
        places.push_back(line + vector * k_.lanes);
    }
    Vals sums = k_.choose(
        accumulates,
        [&] { return llvm::map_to_vector<4>(places, [&](Pointer at) { return k_.load(at); }); },
        [&] { return Vals(places.size(), k_.constant(0)); });

    const Val whole = depth & -kUnroll;
    sums.push_back(upcoming.open());
    sums = k_.fold(0, whole, kUnroll, sums, [&](Val first, Vals partial) {
      partial.back() = upcoming.pop(partial.back());
      return addTerms(first, kUnroll, partial);
    });
    upcoming.close(sums.pop_back_val());
    sums = k_.fold(whole, depth, 1, sums,
                   [&](Val term, const Vals& partial) { return addTerms(term, 1, partial); });
    for (auto [at, sum] : llvm::zip(places, sums))
      k_.store(at, sum);
  }

private:
  Vals addTerms(Val first, int64_t count, Vals sums) {
    const Matrix a = a_.from(0, first);
    const Matrix b = b_.from(first, 0);
    for (int64_t term = 0; term < count; ++term) {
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
  }

  KernelBuilder& k_;
  Tile tile_;
  Matrix a_, b_;
};

} // namespace

Pointer Matrix::at(Num row, Num column) const {
  Emitter& e = start.address.emitter();
  const Val down = e.index(row) * rowStride;
  return start + (down + e.index(column) * columnStride);
}

// A function of its own gets all the registers, and is compiled once however often it is called.
void multiplyTile(KernelBuilder& k, Tile tile, const Matrix& c, const Matrix& a, const Matrix& b,
                  Num depth, Val accumulates, const PrefetchStack& upcoming) {
  const std::string name = fmt::format("tile_{}x{}_a{}x{}_b{}", tile.rows, tile.vectors,
                                       a.rowStride, a.columnStride, b.rowStride);
  const Vals arguments = {a.start.address, b.start.address, c.start.address,  k.index(c.rowStride),
                          k.index(depth),  accumulates,     upcoming.handle()};
  k.call(name, arguments, [&](const Vals& parameters) {
    auto own = [&](Matrix matrix, Val address) {
      matrix.start.address = address;
      return matrix;
    };
    TileEmitter(k, tile, own(a, parameters[0]), own(b, parameters[1]))
        .run(own(c, parameters[2]).start, parameters[3], parameters[4], parameters[5],
             {k, parameters[6]});
  });
}

} // namespace ingot::codegen::cpu
