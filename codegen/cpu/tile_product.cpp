#include "codegen/cpu/tile_product.h"

#include "codegen/cpu/bf16.h"

#include <fmt/format.h>

namespace ingot::codegen::cpu {
namespace {

class TileEmitter {
public:
  TileEmitter(KernelBuilder& k, Tile tile, const Matrix& a, const Matrix& b)
      : k_(k), tile_(tile), a_(a), b_(b) {}

  void run(Pointer c, Val rowStride, Val words, Val accumulates, PrefetchStack::Popper upcoming,
           double factor) {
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

    const Val whole = words & -kStepWords;
    sums.push_back(upcoming.open());
    sums = k_.fold(0, whole, kStepWords, sums, [&](Val first, Vals partial) {
      for (int64_t line = 0; line < tile_.prefetches; ++line)
        partial.back() = upcoming.pop(partial.back());
      return addWords(first, kStepWords, partial);
    });
    upcoming.close(sums.pop_back_val());
    sums = k_.fold(whole, words, 1, sums,
                   [&](Val word, const Vals& partial) { return addWords(word, 1, partial); });
    for (auto [at, sum] : llvm::zip(places, sums))
      k_.store(at, factor == 1 ? sum : sum * factor);
  }

private:
  Vals addWords(Val first, int64_t count, Vals sums) {
    const Matrix a = a_.from(0, first);
    const Matrix b = b_.from(first, 0);
    for (int64_t word = 0; word < count; ++word) {
      Vals right;
      for (int64_t vector = 0; vector < tile_.vectors; ++vector)
        right.push_back(k_.load(b.at(word, vector * k_.lanes)));
      for (int64_t row = 0; row < tile_.rows; ++row) {
        const Val left = k_.load(a.at(row, word), 0);
        for (int64_t vector = 0; vector < tile_.vectors; ++vector) {
          Val& sum = sums[row * tile_.vectors + vector];
          sum = tile_.termsPerWord == 1 ? fma(left, right[vector], sum)
                                        : dotPairs(k_, left, right[vector], sum);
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

int64_t termsPerWord(const Target& target, mlir::Type element) {
  return element.isBF16() && target.bf16 != Bf16Products::widened ? 2 : 1;
}

// A function of its own gets all the registers, and is compiled once however often it is called.
void multiplyTile(KernelBuilder& k, Tile tile, const Matrix& c, const Matrix& a, const Matrix& b,
                  Num depth, Val accumulates, const PrefetchStack& upcoming, double factor) {
  const std::string name = fmt::format("tile_{}x{}x{}_p{}_a{}x{}_b{}{}", tile.rows, tile.vectors,
                                       tile.termsPerWord, tile.prefetches, a.rowStride,
                                       a.columnStride, b.rowStride, factor == 1 ? "" : "_scaled");
  const Val words = (k.index(depth) + (tile.termsPerWord - 1)) / tile.termsPerWord;
  const Vals arguments = {a.start.address, b.start.address, c.start.address,  k.index(c.rowStride),
                          words,           accumulates,     upcoming.handle()};
  k.call(name, arguments, [&](const Vals& parameters) {
    auto own = [&](Matrix matrix, Val address) {
      matrix.start.address = address;
      return matrix;
    };
    TileEmitter(k, tile, own(a, parameters[0]), own(b, parameters[1]))
        .run(own(c, parameters[2]).start, parameters[3], parameters[4], parameters[5],
             {k, parameters[6]}, factor);
  });
}

} // namespace ingot::codegen::cpu
