#pragma once

#include "codegen/cpu/matmul_tiling.h"
#include "codegen/cpu/packing.h"

namespace ingot::codegen::cpu {

/// The left operand of a kernel's matmul. Its rows and its depth may each be several axes, as the
/// pixels and the taps of a convolution are; the innermost of them is a *run*.
class LeftOperand {
public:
  LeftOperand(KernelBuilder& k, mlir::Value value);

  /// The next three are the fields of `MatmulShape` with the same names.
  int64_t termsPerWord() const;
  bool isTransposed() const;
  std::optional<int64_t> pitch() const;

  /// Reserves the scratch memory that a tiling needs.
  void prepare(const MatmulTiling& tiling);
  /// The band from row `first` on, packed if it must be. `batch` stands at one matrix.
  Matrix band(const Evaluator& batch, Val first, Val firstTerm, Val endTerm) const;
  /// The row that a band really starts with. If it is read in place, the last band overlaps the one
  /// before.
  Val firstRowOf(Val first) const;
  /// Queues a band for prefetching.
  void expect(PrefetchStack& upcoming, const Evaluator& batch, Val first, Val firstTerm) const;

private:
  /// The rows or the depth: consecutive axes, whose positions are counted in row-major order.
  struct Side {
    int64_t runAxis() const { return firstAxis + std::ssize(sizes) - 1; }

    int64_t firstAxis;
    ir::Dims sizes;
  };
  /// Receives the part of a range that lies in one run, and how many words into the range it
  /// starts.
  using Visit = llvm::function_ref<void(const Evaluator&, Range, Val offset)>;

  Evaluator at(Evaluator outer, const Side& side, llvm::ArrayRef<int64_t> sizes,
               Val position) const;
  void forRuns(const Evaluator& outer, const Side& side, Val begin, Val end, bool inLanes,
               Visit visit) const;

  /// Whether a band may reach past the operand's last row.
  bool overhangs() const;
  /// Runs of an odd length are read term by term, and only then paired.
  bool pairsStraddleRuns() const;
  /// Stores widened terms of such runs in order along the depth, for `pairHalves` to pair.
  void storeHalves(Val row, Val term, Val vector) const;
  void pairHalves(Val terms) const;

  KernelBuilder& k_;
  mlir::Value value_;
  Side rows_, depth_;
  MatmulTiling tiling_ = {};
  Matrix packed_ = {};
};

} // namespace ingot::codegen::cpu
