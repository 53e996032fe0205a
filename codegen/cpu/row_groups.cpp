#include "codegen/cpu/row_groups.h"

#include <bit>

namespace ingot::codegen::cpu {

std::optional<RowGroups> RowGroups::of(KernelBuilder& k) {
  const std::optional<ir::Grouped> product = ir::Grouped::of(k.kernel.anchor);
  return product ? std::optional(RowGroups(k, *product)) : std::nullopt;
}

Val RowGroups::begin(Val group) const {
  const Val before = atMost(atLeast(group - 1, 0), product_.count - 1);
  const Val stored = k_.firstLane(Evaluator(k_).at(0, before)[k_.kernel.input(product_.groups)]);
  const Val row = atMost(atLeast(resize(stored, k_.getI64Type()), 0), product_.rows);
  return select(group > 0, select(group <= product_.count, row, product_.rows), 0);
}

Val RowGroups::search(Val wanted, llvm::function_ref<Val(Val)> keyOf) const {
  Val found = k_.index(0);
  for (uint64_t step = std::bit_floor<uint64_t>(product_.count); step > 0; step /= 2) {
    const Val next = atMost(found + step, product_.count);
    found = select(keyOf(next) <= wanted, next, found);
  }
  return found;
}

Val RowGroups::groupOf(Val row) const {
  return search(row, [&](Val group) { return begin(group); });
}

Evaluator RowGroups::matrixOf(Val group) const {
  return Evaluator(k_).at(0, atMost(group, product_.count - 1));
}

RowGroups::Piece RowGroups::piece(Val number, int64_t most, int64_t unit) const {
  const auto firstNumber = [&](Val group) { return group + begin(group) / most; };
  const Val group = search(number, firstNumber);
  const Val first = begin(group);
  const Val last = end(group);
  const Val size = last - first;
  const Val pieces = atLeast((size + (most - 1)) / most, 1);
  const Val each = ((size + pieces - 1) / pieces + (unit - 1)) / unit * unit;
  const Val start = atMost(first + (number - firstNumber(group)) * each, last);
  return {group, start, atMost(start + each, last)};
}

} // namespace ingot::codegen::cpu
