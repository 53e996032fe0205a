#pragma once

#include "ir/module.h"

#include <fmt/format.h>

#include <string>

namespace ingot::detail {

/// Keeps the first error of a compilation, to throw once no MLIR frame is in the way.
class Errors {
public:
  explicit Errors(mlir::MLIRContext& context)
      : handler_(&context, [this](mlir::Diagnostic& diagnostic) { record(diagnostic); }) {}

  /// `Kind` says whose fault an error so far would be.
  template <class Kind> void throwIfAny() const {
    if (!first_.empty())
      throw Kind(first_);
  }

private:
  void record(const mlir::Diagnostic& diagnostic) {
    if (!first_.empty() || diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error)
      return;
    const ir::Origin origin = ir::Origin::of(diagnostic.getLocation());
    const std::string place = fmt::format("{}:{}", origin.file, origin.line);
    first_ = origin.file.empty() ? diagnostic.str() : place + ": error: " + diagnostic.str();
    if (!origin.path.empty())
      first_ += fmt::format("\n{}: note: inside {}", place, origin.path);
    for (const mlir::Diagnostic& note : diagnostic.getNotes())
      if (const ir::Origin other = ir::Origin::of(note.getLocation()); !other.file.empty())
        first_ += fmt::format("\n{}:{}: note: {}", other.file, other.line, note.str());
  }

  std::string first_;
  mlir::ScopedDiagnosticHandler handler_;
};

} // namespace ingot::detail
