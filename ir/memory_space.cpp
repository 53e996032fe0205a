#include "ir/memory_space.h"

#include <array>

namespace ingot::ir {
namespace {

constexpr llvm::StringLiteral kOffload = "ingot.offload";

constexpr std::array<std::pair<llvm::StringLiteral, bool Offload::*>, 4> kKinds = {{
    {"optimizer", &Offload::optimizer},
    {"gradients", &Offload::gradients},
    {"parameters", &Offload::parameters},
    {"activations", &Offload::activations},
}};

} // namespace

Offload Offload::of(mlir::ModuleOp module) {
  Offload offload;
  if (auto kinds = module->getAttrOfType<mlir::DictionaryAttr>(kOffload))
    for (const auto& [name, member] : kKinds)
      offload.*member = kinds.contains(name);
  return offload;
}

void Offload::storeIn(mlir::ModuleOp module) const {
  mlir::NamedAttrList kinds;
  for (const auto& [name, member] : kKinds)
    if (this->*member)
      kinds.set(name, mlir::UnitAttr::get(module.getContext()));
  if (kinds.empty())
    module->removeAttr(kOffload);
  else
    module->setAttr(kOffload, kinds.getDictionary(module.getContext()));
}

Place placeOf(Operation* op) { return op->getDiscardableAttr(kHost) ? Place::host : Place::device; }

Place placeOf(Value value) {
  Operation* op = value.getDefiningOp();
  return op ? placeOf(op) : Place::device;
}

void setPlace(Operation* op, Place place) {
  if (place == Place::host)
    op->setDiscardableAttr(kHost, mlir::UnitAttr::get(op->getContext()));
  else
    op->removeDiscardableAttr(kHost);
}

Term transfer(Builder& b, Value x) {
  auto op = b.make<TransferOp>(x.getType(), x);
  setPlace(op, placeOf(x) == Place::host ? Place::device : Place::host);
  return b(op);
}

} // namespace ingot::ir
