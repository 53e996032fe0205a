// Rough times, for comparing plans. The rates are those of a typical device of each kind and not
// of this machine, so that equal options give equal plans everywhere.
#pragma once

#include "ir/module.h"

namespace ingot::passes {

/// Each is for a second.
struct Rates {
  static const Rates& of(mlir::ModuleOp module);

  /// Of a matmul in f32, and in 16 bits.
  double flops;
  double halfFlops;
  /// Simple operations on elements.
  double operations;
  /// Bytes through the device's memory, to other ranks, and between the device and the host.
  double memoryBytes;
  double networkBytes;
  double hostBytes;
  double launches;
};

/// What one kernel or collective does.
struct Work {
  /// Adds an op's arithmetic or traffic among ranks, but not what it loads and stores.
  void add(mlir::Operation* op);
  double seconds(const Rates& rates) const;

  double flops = 0;
  double halfFlops = 0;
  double operations = 0;
  double memoryBytes = 0;
  double networkBytes = 0;
};

/// The simple vector operations that one element of an elementwise op takes.
int operationsOf(mlir::Operation* op);

} // namespace ingot::passes
