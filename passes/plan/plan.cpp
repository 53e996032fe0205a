#include "passes/plan/plan.h"

#include <fmt/format.h>

#include <array>

namespace ingot::passes {
namespace {

constexpr llvm::StringLiteral kRequest = "ingot.memory";
constexpr llvm::StringLiteral kDecisions = "ingot.decisions";
constexpr std::array<llvm::StringLiteral, 3> kLevels = {"none", "selective", "full"};

} // namespace

MemoryRequest MemoryRequest::of(mlir::ModuleOp module) {
  MemoryRequest request;
  auto fields = module->getAttrOfType<mlir::DictionaryAttr>(kRequest);
  if (!fields)
    return request;
  if (auto level = fields.getAs<mlir::StringAttr>("recompute"))
    for (auto [position, name] : llvm::enumerate(kLevels))
      if (level == name)
        request.recompute = static_cast<RecomputeLevel>(position);
  if (auto budget = fields.getAs<mlir::IntegerAttr>("budget"))
    request.budget = budget.getInt();
  if (auto threads = fields.getAs<mlir::IntegerAttr>("threads"))
    request.threads = threads.getInt();
  return request;
}

void MemoryRequest::storeIn(mlir::ModuleOp module) const {
  mlir::Builder b(module);
  mlir::NamedAttrList fields;
  fields.set("recompute", b.getStringAttr(kLevels[static_cast<size_t>(recompute)]));
  if (budget > 0) {
    fields.set("budget", b.getI64IntegerAttr(budget));
    fields.set("threads", b.getI64IntegerAttr(threads));
  }
  module->setAttr(kRequest, fields.getDictionary(b.getContext()));
}

void addDecision(mlir::ModuleOp module, const std::string& sentence) {
  const std::vector<std::string> earlier = decisionsOf(module);
  llvm::SmallVector<llvm::StringRef> sentences(earlier.begin(), earlier.end());
  sentences.push_back(sentence);
  module->setAttr(kDecisions, mlir::Builder(module).getStrArrayAttr(sentences));
}

std::vector<std::string> decisionsOf(mlir::ModuleOp module) {
  std::vector<std::string> sentences;
  if (auto list = module->getAttrOfType<mlir::ArrayAttr>(kDecisions))
    for (auto sentence : list.getAsRange<mlir::StringAttr>())
      sentences.push_back(sentence.str());
  return sentences;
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
