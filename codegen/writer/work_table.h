#pragma once

#include "codegen/backend/backend.h"

#include <llvm/ADT/StringMap.h>

namespace ingot::codegen {

/// Writes `Program.works`, which tells a profile what each call computes.
class WorkTable {
public:
  explicit WorkTable(format::ProgramT& program) : program_(program) {}

  /// The position of the job's work. Equal jobs share one.
  int32_t add(const Job& job);

private:
  format::ProgramT& program_;
  llvm::StringMap<int32_t> positions_;
};

} // namespace ingot::codegen
