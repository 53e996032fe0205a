#pragma once

#include "codegen/cpu/evaluator.h"

namespace ingot::codegen::cpu {

/// Prefetches for a kernel that streams through memory along its last axis. A CPU's own prefetcher
/// starts anew on every page and rests while the kernel computes, which leaves bandwidth unused.
class Lookahead {
public:
  /// For a task that takes `length` columns of one row after another along `rowAxis`, if any. It
  /// covers what the stores and reductions load, and where the stores go.
  Lookahead(KernelBuilder& k, std::optional<int64_t> rowAxis, int64_t length);

  /// Asks for a vector of each stream that comes some way after `point`.
  void issue(const Evaluator& point) const;

private:
  struct Stream {
    bool operator==(const Stream&) const = default;

    unsigned argument;
    mlir::Type element;
    ir::Layout at;
  };

  void addLoads(mlir::Value value);
  void add(const Stream& stream);

  KernelBuilder& k_;
  /// The prefetches run `steps_` positions of `axis_` ahead.
  int64_t axis_, steps_;
  llvm::SmallVector<Stream, 0> streams_;
};

} // namespace ingot::codegen::cpu
