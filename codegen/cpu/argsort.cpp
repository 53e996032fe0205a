// Sorts each row, or finds its first few. An element becomes a key of 64 bits: above, an integer
// that orders as the element does, and below, its position. No two keys are equal, so the result is
// that of a stable sort.

#include "codegen/cpu/along.h"
#include "ir/along.h"

#include <mlir/Dialect/Vector/IR/VectorOps.h>

namespace ingot::codegen::cpu {
namespace {

using namespace along;

constexpr int64_t kDigits = 4;
constexpr int64_t kRadix = 256;
/// Up to this many vectors of keys, comparing all pairs takes less than a radix sort's counters.
constexpr int64_t kMostRankedVectors = 8;

/// The keys, as many again to work in, and counters.
struct Workspace {
  Pointer keys;
  Pointer spare;
  Pointer counters;
};

Val scalarAt(KernelBuilder& k, Pointer from) { return k.firstLane(k.load(from, 0)); }
void setScalar(KernelBuilder& k, Pointer to, Val value) { k.store(to, k.splat(value), 0); }

/// A key's place is the number of keys below it.
void rankSort(KernelBuilder& k, const Workspace& w, Val count) {
  k.forRange(0, count, k.lanes, [&](Val first) {
    const Val own = k.load(w.keys + first);
    const Vals places =
        k.fold(0, count, 1, {Num(0).like(own)}, [&](Val other, const Vals& below) -> Vals {
          return {select(k.load(w.keys + other, 0) < own, below[0] + 1, below[0])};
        });
    k.store(w.counters + first, resize(places[0], k.getI32Type()));
    k.store(w.spare + first, own);
  });
  k.forRange(0, count, 1, [&](Val i) {
    setScalar(k, w.keys + resize(scalarAt(k, w.counters + i), k.getI64Type()),
              scalarAt(k, w.spare + i));
  });
}

/// By the upper halves alone, a byte at a time, which keeps the order of equal ones.
void radixSort(KernelBuilder& k, const Workspace& w, Val count) {
  auto counterOf = [&](Val key, int64_t digit) {
    const Val byte = (key >> (32 + 8 * digit)) & (kRadix - 1);
    return w.counters + ((digit + 1 == kDigits ? byte ^ (kRadix / 2) : byte) + digit * kRadix);
  };
  auto advance = [&](Pointer counter) {
    const Val before = scalarAt(k, counter);
    setScalar(k, counter, before + 1);
    return resize(before, k.getI64Type());
  };
  const Val zero = Num(0).as(k, k.getI32Type());
  k.forRange(0, kDigits * kRadix, k.lanes, [&](Val i) { k.store(w.counters + i, k.splat(zero)); });
  k.forRange(0, count, 1, [&](Val i) {
    const Val key = scalarAt(k, w.keys + i);
    for (const int64_t digit : llvm::seq(kDigits))
      advance(counterOf(key, digit));
  });
  k.fold(0, kRadix, 1, Vals(kDigits, zero), [&](Val byte, Vals starts) {
    for (const int64_t digit : llvm::seq(kDigits)) {
      const Pointer counter = w.counters + (byte + digit * kRadix);
      const Val size = scalarAt(k, counter);
      setScalar(k, counter, starts[digit]);
      starts[digit] = starts[digit] + size;
    }
    return starts;
  });
  for (const int64_t digit : llvm::seq(kDigits)) {
    const auto [from, to] =
        digit % 2 == 0 ? std::pair(w.keys, w.spare) : std::pair(w.spare, w.keys);
    k.forRange(0, count, 1, [&](Val i) {
      const Val key = scalarAt(k, from + i);
      setScalar(k, to + advance(counterOf(key, digit)), key);
    });
  }
}

class Sorter {
public:
  explicit Sorter(KernelBuilder& k)
      : k_(k), op_(mlir::cast<ir::ArgsortOp>(k.kernel.anchor)),
        length_(ir::shapeOf(op_.getX()).back()), taken_(k.kernel.space.back()),
        groups_(llvm::alignTo(2 * taken_, k.lanes)),
        w_{scratchOf(k, length_, k.getI64Type()), scratchOf(k, length_, k.getI64Type()),
           scratchOf(k, kDigits * kRadix, k.getI32Type())} {}

  int64_t length() const { return length_; }

  void run(const Evaluator& row) {
    if (2 * groups_ <= length_) {
      sort(collect(row, boundOf(row)));
    } else {
      forKeys(row, [&](Val column, Val keys) { k_.store(w_.keys + column, keys); });
      sort(k_.index(length_));
    }
    storeRow(k_, row, k_.index(0), k_.index(taken_),
             [&](Val column, Mask) { return resize(k_.load(w_.keys + column), k_.getI32Type()); });
  }

private:
  Val keysAt(const Evaluator& row, Val column, Mask mask) {
    Val order = row.along(lastAxis(k_), column, mask)[k_.kernel.input(op_.getX())];
    if (const Val x = order; x.element().isF32()) {
      const Val bits = bitcast(x, k_.getI32Type());
      order = select(x < 0, bits ^ INT32_MAX, select(x > 0, bits, 0));
      order = select(isNan(x), Num(INT32_MAX).like(bits), order);
    }
    const Val upper = resize(op_.getDescending() ? order ^ -1 : order, k_.getI64Type()) << 32;
    const Val keys = upper | k_.ramp(column, 1, k_.getI64Type());
    return mask ? select(mask, keys, INT64_MAX) : keys;
  }

  void forKeys(const Evaluator& row, llvm::function_ref<void(Val column, Val keys)> body) {
    k_.forVectors(k_.index(0), k_.index(length_), length_,
                  [&](Val column, Mask mask) { body(column, keysAt(row, column, mask)); });
  }

  /// Equal upper halves must be in the order of their positions, if that order is to matter.
  void sort(Val count) {
    k_.call("sort", {w_.keys.address, w_.spare.address, w_.counters.address, count},
            [&](const Vals& given) {
              const Workspace w = {{given[0], w_.keys.element},
                                   {given[1], w_.spare.element},
                                   {given[2], w_.counters.element}};
              const int64_t most = kMostRankedVectors * k_.lanes;
              if (length_ <= most)
                rankSort(k_, w, given[3]);
              else
                k_.when(
                    given[3] <= most, [&] { rankSort(k_, w, given[3]); },
                    [&] { radixSort(k_, w, given[3]); });
            });
  }

  /// A key that all which are taken lie at or below. The row is dealt out to twice as many groups
  /// as keys are taken, and the bound is the median of the groups' least keys. In a row of any
  /// order but a contrived one, about 1.4 times as many as are taken meet it.
  Val boundOf(const Evaluator& row) {
    const Val none = Num(INT64_MAX).as(k_, k_.vectorOf(k_.getI64Type()));
    k_.forRange(0, groups_, k_.lanes, [&](Val group) { k_.store(w_.keys + group, none); });
    forKeys(row, [&](Val column, Val keys) {
      const Pointer least = w_.keys + column % groups_;
      k_.store(least, atMost(k_.load(least), keys));
    });
    sort(k_.index(groups_));
    return k_.fold(0, taken_, 1, {k_.index(INT64_MIN)}, [&](Val i, const Vals& bound) -> Vals {
      return {atLeast(bound[0], scalarAt(k_, w_.keys + i))};
    })[0];
  }

  /// Lists the keys that meet the bound, and returns their number.
  Val collect(const Evaluator& row, Val bound) {
    auto append = [&](Val keys, const Vals& count) {
      const Val meets = keys <= k_.splat(bound);
      const Val any = k_.emit<mlir::vector::ReductionOp>(mlir::vector::CombiningKind::OR, meets);
      return k_.choose(
          any,
          [&] {
            k_.store(w_.spare, keys);
            Val next = count[0];
            for (const int64_t lane : llvm::seq(k_.lanes)) {
              const Val key = scalarAt(k_, w_.spare + lane);
              setScalar(k_, w_.keys + next, key);
              next = next + resize(key <= bound, k_.getI64Type());
            }
            return Vals{next};
          },
          [&] { return count; });
    };
    const int64_t whole = length_ / k_.lanes * k_.lanes;
    Vals count = k_.fold(0, whole, k_.lanes, {k_.index(0)}, [&](Val column, const Vals& before) {
      return append(keysAt(row, column, {}), before);
    });
    if (whole < length_)
      count = append(keysAt(row, k_.index(whole), k_.firstLanes(length_ - whole)), count);
    return count[0];
  }

  KernelBuilder& k_;
  ir::ArgsortOp op_;
  int64_t length_;
  int64_t taken_;
  int64_t groups_;
  Workspace w_;
};

} // namespace

int64_t emitArgsort(KernelBuilder& k) {
  Sorter sorter(k);
  // Sorting an element takes several times as long as moving it.
  const Outer outer(k, lastAxis(k), 4 * sorter.length());
  outer.forEach(k, k.task(), [&](const Vals& row) { sorter.run(Evaluator(k).at(row)); });
  return outer.blocks.count();
}

} // namespace ingot::codegen::cpu
