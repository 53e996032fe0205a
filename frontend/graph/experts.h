#pragma once

#include "frontend/graph/op_site.h"
#include "ir/transforms/vmap.h"

namespace ingot::detail {

/// While this lives, a graph's new ops are one expert's, and stand for those of `count` experts.
class ExpertTrace {
public:
  ExpertTrace(OpSite& site, int64_t count);
  ExpertTrace(const ExpertTrace&) = delete;
  ExpertTrace& operator=(const ExpertTrace&) = delete;
  ~ExpertTrace() { graph_.expertTrace = nullptr; }

  /// Sets `ingot.experts` on the state, and gives a placeholder for one expert's part of it.
  mlir::Value partOf(ir::ReadOp read) const;
  /// The batched form of `value`: its value for each expert, along a new axis 0.
  mlir::Value batched(mlir::Value value) const;

  /// The op before the expert's first.
  mlir::Operation* start() const { return start_; }

private:
  GraphRecord& graph_;
  int64_t count_;
  mlir::Operation* start_;
};

} // namespace ingot::detail
