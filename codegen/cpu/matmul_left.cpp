#include "codegen/cpu/matmul_left.h"

#include "codegen/cpu/bf16.h"

namespace ingot::codegen::cpu {

LeftOperand::LeftOperand(KernelBuilder& k, mlir::Value value)
    : k_(k), value_(value), rows_{std::ssize(k.kernel.space) - 2, k.kernel.leftAxes.rows},
      depth_{rows_.runAxis() + 1, k.kernel.leftAxes.depth} {}

int64_t LeftOperand::termsPerWord() const { return cpu::termsPerWord(k_.target, value_.getType()); }

bool LeftOperand::pairsStraddleRuns() const {
  return depth_.sizes.size() > 1 && depth_.sizes.back() % termsPerWord() != 0;
}

bool LeftOperand::overhangs() const {
  return tiling_.ragged == Ragged::rows || tiling_.rows.size % tiling_.band != 0;
}

bool LeftOperand::isTransposed() const {
  return runsAlong(k_.kernel, value_, rows_.runAxis(), depth_.runAxis());
}

std::optional<int64_t> LeftOperand::pitch() const {
  auto loaded = mlir::dyn_cast<mlir::BlockArgument>(value_);
  if (!loaded || !loaded.getType().isF32() || rows_.sizes.size() > 1 || depth_.sizes.size() > 1)
    return std::nullopt;
  const ir::Dims& strides = k_.kernel.leafOf(loaded).at.strides;
  return strides.back() == 1 ? std::optional(strides[rows_.firstAxis]) : std::nullopt;
}

// The band keeps its orientation, so packing it never transposes. The last vector of a run may pass
// the run's end: the next run is written over that, and the last one has room behind it.
void LeftOperand::prepare(const MatmulTiling& tiling) {
  tiling_ = tiling;
  if (tiling.leftInPlace)
    return;
  if (isTransposed()) {
    const int64_t pitch =
        tiling.band + (rows_.sizes.size() > 1 && rows_.sizes.back() % k_.lanes != 0 ? k_.lanes : 0);
    packed_ = {k_.scratch(tiling.depth.block * pitch), 1, pitch};
  } else {
    // An odd number of cache lines, so that the rows do not compete for one set of L1.
    const int64_t pitch = llvm::alignTo(tiling.depth.block, 32) + 16;
    packed_ = {k_.scratch(tiling.band * pitch), pitch};
  }
}

Evaluator LeftOperand::at(Evaluator outer, const Side& side, llvm::ArrayRef<int64_t> sizes,
                          Val position) const {
  for (auto [axis, index] : llvm::enumerate(k_.unflatten(position, sizes)))
    outer = outer.at(side.firstAxis + static_cast<int64_t>(axis), index);
  return outer;
}

void LeftOperand::forRuns(const Evaluator& outer, const Side& side, Val begin, Val end,
                          bool inLanes, Visit visit) const {
  const int64_t run = side.sizes.back();
  const bool passesEnd = &side == &rows_ && overhangs();
  const int64_t perWord = &side == &depth_ && !pairsStraddleRuns() ? termsPerWord() : 1;
  if (side.sizes.size() == 1) {
    const bool isRagged = &side == &depth_ && tiling_.ragged == Ragged::depth;
    visit(outer,
          {side.runAxis(), run, begin, end, passesEnd, perWord, Padding::negativeZero, isRagged},
          k_.index(0));
    return;
  }
  const llvm::ArrayRef<int64_t> runs = llvm::ArrayRef(side.sizes).drop_back();
  k_.forRange(begin / run, (end + (run - 1)) / run, 1, [&](Val number) {
    const Val start = number * run;
    const Val from = atLeast(begin - start, 0);
    const Range part = {side.runAxis(),
                        run,
                        from,
                        atMost(end - start, run),
                        inLanes && run % (k_.lanes * perWord) != 0,
                        perWord};
    const Val within = passesEnd ? atMost(number, ir::product(runs) - 1) : number;
    const Val position = start + from;
    visit(at(outer, side, runs, within), part, (position - begin) / perWord);
  });
}

Val LeftOperand::firstRowOf(Val first) const {
  return tiling_.leftInPlace && overhangs() ? atMost(first, tiling_.rows.size - tiling_.band)
                                            : first;
}

Matrix LeftOperand::band(const Evaluator& batch, Val first, Val firstTerm, Val endTerm) const {
  if (tiling_.leftInPlace) {
    const Leaf& leaf = k_.kernel.leafOf(mlir::cast<mlir::BlockArgument>(value_));
    const Evaluator corner =
        batch.at(rows_.firstAxis, firstRowOf(first)).at(depth_.firstAxis, firstTerm);
    return {corner.addressOf(leaf.argument, value_.getType(), leaf.at), *pitch()};
  }
  const bool transposed = isTransposed();
  auto packRuns = [&](const Evaluator& runs, const Range& rows, const Range& terms, Val row,
                      Val word) {
    pack(k_, runs, value_, transposed ? terms : rows, transposed ? rows : terms,
         [&](Val line, Val lane, Val vector) {
           const Val down = row + (transposed ? lane : line);
           const Val across = word + (transposed ? line : lane);
           if (pairsStraddleRuns())
             storeHalves(down, across, vector);
           else
             k_.store(packed_.at(down, across), vector);
         });
  };
  forRuns(batch, rows_, first, first + tiling_.band, transposed,
          [&](const Evaluator& ofRows, Range rows, Val row) {
            forRuns(ofRows, depth_, firstTerm, endTerm, !transposed,
                    [&](const Evaluator& runs, Range terms, Val word) {
                      packRuns(runs, rows, terms, row, word);
                    });
          });
  if (pairsStraddleRuns() && !transposed)
    pairHalves(endTerm - firstTerm);
  return packed_;
}

void LeftOperand::storeHalves(Val row, Val term, Val vector) const {
  const Val bits = upperHalves(vector);
  if (!isTransposed()) {
    k_.store(Pointer{packed_.at(row, 0).address, k_.getBF16Type()} + term, bits);
    return;
  }
  // Terms arrive in order, so an even one leaves the padding for the next to replace.
  const Pointer word = packed_.at(row, term / 2);
  k_.when((term & 1) == 0, [&] { k_.store(word, pairUp(bits, Num(kNegativeZero).like(bits))); },
          [&] { k_.store(word, pairUp(upperHalves(k_.load(word)), bits)); });
}

void LeftOperand::pairHalves(Val terms) const {
  k_.withLanes(2 * k_.lanes, [&] {
    k_.forRange(0, tiling_.band, 1, [&](Val row) {
      const Pointer halves = {packed_.at(row, 0).address, k_.getBF16Type()};
      k_.forRange(0, terms, k_.lanes, [&](Val term) {
        const Val bits = k_.load(halves + term);
        k_.store(packed_.at(row, term / 2),
                 pairNeighbours(select(k_.firstLanes(terms - term), bits, kNegativeZero)));
      });
    });
  });
}

// The prefetches assume that later runs continue the first one in memory. That is nearly true of an
// image's rows, and a wrong guess only costs time.
void LeftOperand::expect(PrefetchStack& upcoming, const Evaluator& batch, Val first,
                         Val firstTerm) const {
  const Evaluator corner =
      at(at(batch, rows_, rows_.sizes, first), depth_, depth_.sizes, firstTerm);
  const int64_t block = tiling_.depth.block * termsPerWord();
  const int64_t terms = isTransposed() ? block : std::min(block, depth_.sizes.back());
  upcoming.pushLoads({corner, {rows_.runAxis(), depth_.runAxis()}, {tiling_.band, terms}}, value_);
}

} // namespace ingot::codegen::cpu
