#include "codegen/writer/layer_table.h"

#include "codegen/backend/backend.h"
#include "ir/module.h"

#include <llvm/ADT/StringMap.h>

namespace ingot::codegen {

void addLayers(format::ProgramT& program, mlir::ModuleOp module) {
  const ir::Symbols symbols(module);
  const ir::StepsAttr steps = ir::kSteps.of(module);
  ir::Function entry = steps.empty()
                           ? symbols.entry(ir::Phase::predict)
                           : symbols.entry(steps.front().getName(), ir::Phase::accumulate);
  if (!entry)
    return;
  llvm::StringMap<format::LayerT*> layers;
  entry.walk([&](ir::Primitive op) {
    if (op->hasAttr(ir::kBackward) || mlir::isa<ir::View, ir::ConstantOp>(*op))
      return;
    const std::string path = ir::Origin::of(op->getLoc()).path;
    if (path.empty())
      return;
    format::LayerT*& layer = layers[path];
    if (!layer) {
      layer = &append(program.layers);
      layer->path = path;
    }
    layer->island |= op->hasAttr(ir::kFp32);
    auto matmul = mlir::dyn_cast<ir::MatmulOp>(*op);
    const mlir::Type element = ir::elementOf(op->getResult(0));
    if (matmul && !matmul.getScales().empty())
      layer->element = format::Element::E4M3;
    else if (ir::isHalf(element) && layer->element != format::Element::E4M3)
      layer->element = elementFor(element);
  });
}

} // namespace ingot::codegen
