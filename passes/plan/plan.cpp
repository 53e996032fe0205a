#include "passes/plan/plan.h"

#include <fmt/format.h>

namespace ingot::passes {

void addDecision(mlir::ModuleOp module, const std::string& sentence) {
  llvm::SmallVector<mlir::Attribute> sentences(ir::kDecisions.of(module).getValue());
  sentences.push_back(mlir::StringAttr::get(module.getContext(), sentence));
  ir::kDecisions.set(module, sentences);
}

std::string describeBytes(int64_t bytes) {
  auto size = static_cast<double>(bytes);
  for (const char* unit : {"bytes", "KiB", "MiB", "GiB"}) {
    if (size < 1024)
      return fmt::format("{:.4g} {}", size, unit);
    size /= 1024;
  }
  return fmt::format("{:.4g} TiB", size);
}

} // namespace ingot::passes
