#include "ir/split_hint.h"

namespace ingot::ir {

std::optional<SplitHint> SplitHint::of(StateOp state) {
  auto fields = state->getAttrOfType<mlir::DictionaryAttr>(kSplitHint);
  if (!fields)
    return std::nullopt;
  auto headSize = fields.getAs<mlir::IntegerAttr>("head_size");
  return SplitHint{.axis = fields.getAs<mlir::IntegerAttr>("axis").getInt(),
                   .segments = Dims(fields.getAs<mlir::DenseI64ArrayAttr>("segments").asArrayRef()),
                   .headSize = headSize ? headSize.getInt() : 1,
                   .padded = fields.contains("padded")};
}

void SplitHint::storeIn(StateOp state) const {
  mlir::Builder b(state);
  mlir::NamedAttrList fields;
  fields.set("axis", b.getI64IntegerAttr(axis));
  fields.set("segments", b.getDenseI64ArrayAttr(segments));
  if (headSize > 1)
    fields.set("head_size", b.getI64IntegerAttr(headSize));
  if (padded)
    fields.set("padded", b.getUnitAttr());
  state->setDiscardableAttr(kSplitHint, fields.getDictionary(b.getContext()));
}

} // namespace ingot::ir
