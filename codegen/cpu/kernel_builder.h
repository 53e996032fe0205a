#pragma once

#include "codegen/kernel/emitter.h"
#include "codegen/kernel/kernel.h"
#include "codegen/target/cpu.h"

#include <llvm/ADT/StringMap.h>
#include <mlir/IR/BuiltinOps.h>

namespace ingot::codegen::cpu {

/// Whether vectors hold this float type as integers, with conversions of ours.
inline bool isHeldAsBits(mlir::Type element) { return element.isBF16() || ir::isFp8(element); }

/// An address, and the type of the elements there.
struct Pointer {
  Pointer operator+(Num elements) const;

  Val address;
  mlir::Type element;
};

/// The lanes of a vector that count; null for all.
using Mask = Val;

/// Emits one kernel, `void name(void* const* arguments, int64_t task, void* scratch)`, into a
/// module of its own. Its values are vectors of the target's width, and a bf16 is held as its bits.
class KernelBuilder : public Emitter {
public:
  KernelBuilder(const Kernel& kernel, const Target& target, llvm::StringRef name,
                mlir::Location location);

  const Kernel& kernel;
  const Target& target;
  /// The elements of a vector: the target's, except within `withLanes`.
  int64_t lanes;
  bool usesBf16Instructions = false;

  /// Emits `body` with vectors of several registers. LLVM splits each op into neighbouring
  /// instructions that do not wait for each other; a CPU looks too few instructions ahead to
  /// overlap long chains, such as exp's or Threefry's, by itself.
  void withLanes(int64_t count, llvm::function_ref<void()> body);

  /// Which of the kernel's tasks is running.
  Val task() const { return task_; }
  Pointer argument(unsigned index, mlir::Type element) const {
    return {arguments_[index], element};
  }
  /// Reserves f32 elements of the thread's scratch memory.
  Pointer scratch(int64_t elements);
  int64_t scratchBytes() const { return scratchBytes_; }
  mlir::OwningOpRef<mlir::ModuleOp> takeModule() { return std::move(module_); }

  /// Calls a function of the module that is never inlined, which `define` emits on first use.
  void call(const std::string& name, const Vals& arguments,
            llvm::function_ref<void(const Vals&)> define);

  mlir::VectorType vectorOf(mlir::Type element);
  Val constant(Num number) { return number.as(*this, vectorOf(getF32Type())); }
  Val splat(Val scalar);
  Val firstLane(Val vector);
  /// start, start + step, start + 2 step, ... as integers of a given width.
  Val ramp(Val start, int64_t step, mlir::Type element);
  Val shuffle(Val a, Val b, llvm::function_ref<int64_t(int64_t)> laneOfBoth);
  /// Transposes `lanes` vectors as a square matrix.
  void transpose(llvm::MutableArrayRef<Val> rows);

  /// Lane i is the element `stride` i after `from`; a lane outside the mask is zero.
  Val load(Pointer from, int64_t stride = 1, Mask mask = {});
  void store(Pointer to, Val value, int64_t stride = 1, Mask mask = {});
  /// Emits `body`, whose whole vectors must be cache lines, with non-temporal stores.
  void withStreaming(llvm::function_ref<void()> body);
  /// Asks for the cache line to be brought into L2, or L1. The address need not be valid.
  void prefetch(Pointer at, bool intoL1 = false);
  /// Keeps LLVM from moving loads and prefetches across this point. It costs no instruction.
  void keepOrder();

  /// The first `count` lanes.
  Mask firstLanes(Num count);
  /// Runs `body` for the vector at `start` of an axis of `size` elements, masked if it overhangs.
  /// Unless `mayPassEnd`, `start` is a multiple of `lanes` below `size`.
  void withMask(Val start, int64_t size, bool mayPassEnd, llvm::function_ref<void(Mask)> body);
  /// Runs `body` for each vector of [begin, end) of such an axis; `end` is a multiple of `lanes` or
  /// else `size`.
  void forVectors(Val begin, Val end, int64_t size, llvm::function_ref<void(Val, Mask)> body);

  /// Splits a row-major position into its indices.
  Vals unflatten(Val position, llvm::ArrayRef<int64_t> sizes);

private:
  mlir::Block* addFunction(llvm::StringRef name, llvm::ArrayRef<mlir::Type> parameters,
                           bool exported);
  /// How an element is held in memory.
  mlir::Type storedType(mlir::Type element);

  mlir::OwningOpRef<mlir::ModuleOp> module_;
  Vals arguments_;
  Val task_;
  Val scratch_;
  int64_t scratchBytes_ = 0;
  bool isStreaming_ = false;
};

/// An axis of `size` elements cut into blocks; the last may be shorter.
struct Blocks {
  int64_t count() const { return llvm::divideCeil(size, block); }
  Val begin(Val index) const;
  /// The end of the block that starts at `begin`.
  Val end(Val begin) const;
  Val length(Val begin) const { return end(begin) - begin; }

  int64_t size;
  int64_t block;
};

} // namespace ingot::codegen::cpu
