#include "passes/numerics/fp32_regions.h"

#include "ir/analysis/indexing.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// A file may be named without its folders.
bool selectsLine(llvm::StringRef region, const Origin& origin) {
  return llvm::StringRef(fmt::format("/{}:{}", origin.file, origin.line))
      .ends_with("/" + region.ltrim('/').str());
}

void keepInFp32(Operation* op, const Symbols& symbols) {
  const auto keepParameter = [&](Value value) {
    if (auto read = stripViews(value).getDefiningOp<ReadOp>())
      if (StateOp state = symbols.state(read.getState()); state.getRole() == Role::parameter)
        state.setFp32(true);
  };
  llvm::for_each(op->getOperands(), keepParameter);
  llvm::for_each(op->getResults(), keepParameter);
  if (!mlir::isa<ConstantOp, ReadOp>(op))
    kFp32.set(op);
}

} // namespace

bool selectsPath(llvm::StringRef pattern, llvm::StringRef path) {
  while (!pattern.empty()) {
    const auto [wanted, patternRest] = pattern.split('/');
    const auto [name, pathRest] = path.split('/');
    if (name.empty() || (wanted != "*" && wanted != name))
      return false;
    pattern = patternRest;
    path = pathRest;
  }
  return true;
}

std::string lineRegionOf(const Origin& origin) {
  if (origin.file.empty())
    return {};
  return fmt::format("{}:{}", origin.file.substr(origin.file.rfind('/') + 1), origin.line);
}

void markFp32Regions(mlir::ModuleOp module, ArrayRef<std::string> regions) {
  if (regions.empty())
    return;
  const Symbols symbols(module);
  llvm::MapVector<mlir::Location, SmallVector<Operation*>> opsAt;
  module.walk([&](Operation* op) {
    if (op->getNumResults() > 0)
      opsAt[op->getLoc()].push_back(op);
  });
  std::vector<bool> selects(regions.size());
  for (const auto& [location, ops] : opsAt) {
    const Origin origin = Origin::of(location);
    for (auto [i, region] : llvm::enumerate(regions)) {
      if (region.empty() || !(selectsPath(region, origin.path) || selectsLine(region, origin)))
        continue;
      selects[i] = true;
      for (Operation* op : ops)
        keepInFp32(op, symbols);
    }
  }
  for (StateOp state : module.getOps<StateOp>()) {
    for (auto [i, region] : llvm::enumerate(regions)) {
      if (state.getRole() == Role::parameter && region == state.getSymName()) {
        selects[i] = true;
        state.setFp32(true);
      }
    }
  }
  for (auto [i, region] : llvm::enumerate(regions))
    if (!selects[i])
      mlir::emitError(module.getLoc())
          << "the fp32 region '" << region
          << "' selects nothing; name a layer's path, such as block/0/attn, or a line, such as "
             "model.cpp:42";
}

} // namespace ingot::passes
