#pragma once

#include "codegen/cpu/evaluator.h"

namespace ingot::codegen::cpu {

/// Prefetches for a kernel that streams through memory along its last axis. A CPU's own prefetcher
/// starts anew on every page and rests while the kernel computes, which leaves bandwidth unused.
class Lookahead {
public:
  /// The task takes `length` columns of one row after another along `rowAxis`, if there is one. The
  /// prefetches cover the kernel's loads and its stores.
  Lookahead(KernelBuilder& k, std::optional<int64_t> rowAxis, int64_t length);

  /// Prefetches one vector of each stream, some way after `point`.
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
