#include "ir/sharding.h"

namespace ingot::ir {
namespace {

constexpr std::pair<llvm::StringLiteral, int64_t Sharding::*> kNumbers[] = {
    {"ranks", &Sharding::ranks},
    {"zero", &Sharding::zero},
    {"tensor_parallel", &Sharding::tensorParallel},
    {"expert_parallel", &Sharding::expertParallel},
    {"bucket_bytes", &Sharding::bucketBytes},
};

constexpr std::pair<llvm::StringLiteral, bool Sharding::*> kSwitches[] = {
    {"sequence_parallel", &Sharding::sequenceParallel},
    {"native_reduction", &Sharding::nativeReduction},
};

Dims dimsAt(mlir::DictionaryAttr fields, llvm::StringRef name) {
  return Dims(fields.getAs<mlir::DenseI64ArrayAttr>(name).asArrayRef());
}

/// A group is written as [stride, size].
std::optional<RankGroup> groupAt(mlir::DictionaryAttr fields, llvm::StringRef name) {
  if (!fields.contains(name))
    return std::nullopt;
  const Dims pair = dimsAt(fields, name);
  return RankGroup{pair[0], pair[1]};
}

mlir::Attribute groupAttribute(mlir::Builder& b, RankGroup group) {
  return b.getDenseI64ArrayAttr({group.stride, group.size});
}

template <class Op, class... Own>
Term exchange(Builder& b, Value x, ArrayRef<int64_t> shape, RankGroup group, Own... own) {
  if (group.size == 1)
    return b.reshape(x, shape);
  const Type type = typeOf(x).clone(shape);
  while (auto reshape = x.getDefiningOp<ReshapeOp>())
    x = reshape.getX();
  return b.apply<Op>(type, own..., x, group.stride, group.size);
}

} // namespace

Sharding Sharding::of(mlir::ModuleOp module) {
  Sharding sharding;
  auto fields = module->getAttrOfType<mlir::DictionaryAttr>(kSharding);
  if (!fields)
    return sharding;
  for (auto [name, member] : kNumbers)
    if (auto given = fields.getAs<mlir::IntegerAttr>(name))
      sharding.*member = given.getInt();
  for (auto [name, member] : kSwitches)
    if (auto given = fields.getAs<mlir::BoolAttr>(name))
      sharding.*member = given.getValue();
  return sharding;
}

void Sharding::storeIn(mlir::ModuleOp module) const {
  mlir::Builder b(module);
  mlir::NamedAttrList fields;
  for (auto [name, member] : kNumbers)
    fields.set(name, b.getI64IntegerAttr(this->*member));
  for (auto [name, member] : kSwitches)
    fields.set(name, b.getBoolAttr(this->*member));
  module->setAttr(kSharding, fields.getDictionary(b.getContext()));
}

Partition Partition::of(StateOp state) {
  auto fields = state->getAttrOfType<mlir::DictionaryAttr>(kPartition);
  if (!fields)
    return {.shape = Dims(mlir::cast<mlir::ShapedType>(state.getType()).getShape())};
  Partition partition{.shape = dimsAt(fields, "shape"),
                      .shards = groupAt(fields, "shards"),
                      .summed = groupAt(fields, "summed")};
  if (auto splits = fields.getAs<mlir::ArrayAttr>("splits"))
    for (auto split : splits.getAsRange<mlir::DictionaryAttr>())
      partition.splits.push_back({*groupAt(split, "group"),
                                  split.getAs<mlir::IntegerAttr>("axis").getInt(),
                                  dimsAt(split, "segments")});
  return partition;
}

void Partition::storeIn(StateOp state) const {
  mlir::Builder b(state);
  mlir::NamedAttrList fields;
  fields.set("shape", b.getDenseI64ArrayAttr(shape));
  const auto list = llvm::map_to_vector(splits, [&](const Split& split) -> mlir::Attribute {
    return b.getDictionaryAttr({{"group", groupAttribute(b, split.group)},
                                {"axis", b.getI64IntegerAttr(split.axis)},
                                {"segments", b.getDenseI64ArrayAttr(split.segments)}});
  });
  if (!list.empty())
    fields.set("splits", b.getArrayAttr(list));
  if (shards)
    fields.set("shards", groupAttribute(b, *shards));
  if (summed)
    fields.set("summed", groupAttribute(b, *summed));
  state->setDiscardableAttr(kPartition, fields.getDictionary(b.getContext()));
}

Term positionIn(Builder& b, Symbols& symbols, RankGroup group) {
  // There is no integer division. Half a rank more keeps the quotient clear of any rounding.
  auto quotient = [&](Term rank, int64_t divisor) {
    const Term real = b.cast(rank, b.getF32Type()) + 0.5;
    return divisor == 1 ? rank : b.cast(real * (1.0 / divisor), b.getI32Type());
  };
  const Term index = quotient(b.read(symbols.control(kRank)), group.stride);
  return index - quotient(index, group.size) * static_cast<double>(group.size);
}

Term allGather(Builder& b, Value x, RankGroup group) {
  Dims shape = {group.size};
  llvm::append_range(shape, shapeOf(x));
  return exchange<AllGatherOp>(b, x, shape, group);
}

Term allToAll(Builder& b, Value x, RankGroup group) {
  return exchange<AllToAllOp>(b, x, shapeOf(x), group);
}

Term reduceScatter(Builder& b, Value x, RankGroup group) {
  return exchange<ReduceScatterOp>(b, x, shapeOf(x).drop_front(), group);
}

Term allReduce(Builder& b, Reducer reducer, Value x, RankGroup group) {
  return exchange<AllReduceOp>(b, x, shapeOf(x), group, reducer);
}

} // namespace ingot::ir
