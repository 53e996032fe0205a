#include "passes/sharding/parts.h"

namespace ingot::passes::sharding {
namespace {

double real(int64_t number) { return static_cast<double>(number); }

Dims resized(ArrayRef<int64_t> shape, int64_t axis, int64_t size) {
  Dims result(shape);
  result[axis] = size;
  return result;
}

Value paddedTo(Builder& b, Value x, int64_t axis, int64_t size) {
  const int64_t padding = size - shapeOf(x)[axis];
  if (padding == 0)
    return x;
  return b.concat({x, b.constant(resized(shapeOf(x), axis, padding), elementOf(x), 0)}, axis);
}

/// The indices count rows of the whole table, so this is no lookup that an expert makes in its own.
Value rowsOf(Builder& b, Value table, Value indices) {
  const Type type = typeOf(table).clone({countOf(indices), shapeOf(table)[1]});
  auto lookup = b.make<GatherOp>(type, table, indices);
  lookup->removeDiscardableAttr(kExperts);
  return lookup;
}

} // namespace

Parts::Parts(Builder& b, SplitAttr split, ArrayRef<int64_t> shape, Value position)
    : b_(b), split_(split), position_(position), whole_(shape),
      axis_(split.isFlat() ? 0 : split.getAxis()) {
  const MeshAttr mesh = meshOf(b);
  local_ = split.localShape(shape, mesh);
  ranks_ = mesh.ranks(split.getMeshAxes());
  outer_ = product(ArrayRef(local_).take_front(axis_));
  inner_ = product(ArrayRef(local_).drop_front(axis_ + 1));
  isConsecutive_ = split.isFlat() || (axis_ == 0 && local_.front() == split.getUnit());
  int64_t start = 0;
  int64_t localStart = 0;
  for (const int64_t length : split.getSegments()) {
    if (runs_.empty() || runs_.back().length != length)
      runs_.push_back({start, localStart, 0, length, split.partOf(length, ranks_)});
    ++runs_.back().count;
    start += length;
    localStart += runs_.back().part;
  }
}

Value Parts::byRank(Value whole) const {
  if (const int64_t count = product(local_); isConsecutive_)
    return b_.reshape(paddedTo(b_, b_.reshape(whole, {countOf(whole)}), 0, ranks_ * count),
                      {ranks_, count});
  const auto pieces = llvm::map_to_vector(runs_, [&](const Run& run) -> Value {
    Value x = b_.slice(whole, axis_, run.start, run.count * run.length);
    x = paddedTo(b_, b_.reshape(x, {outer_, run.count, run.length, inner_}), 2, ranks_ * run.part);
    x = b_.transpose(b_.reshape(x, {outer_, run.count, ranks_, run.part, inner_}), {2, 0, 1, 3, 4});
    return b_.reshape(x, {ranks_, outer_, run.count * run.part, inner_});
  });
  return b_.concat(pieces, 2);
}

Value Parts::join(Value parts) const {
  if (isConsecutive_) {
    if (countOf(parts) > product(whole_))
      parts = b_.slice(b_.reshape(parts, {countOf(parts)}), 0, 0, product(whole_));
    return b_.reshape(parts, whole_);
  }
  const Value all = b_.reshape(parts, {ranks_, outer_, local_[axis_], inner_});
  const auto pieces = llvm::map_to_vector(runs_, [&](const Run& run) -> Value {
    Value x = b_.slice(all, 2, run.localStart, run.count * run.part);
    x = b_.transpose(b_.reshape(x, {ranks_, outer_, run.count, run.part, inner_}), {1, 2, 0, 3, 4});
    x = b_.slice(b_.reshape(x, {outer_, run.count, ranks_ * run.part, inner_}), 2, 0, run.length);
    return b_.reshape(x, resized(whole_, axis_, run.count * run.length));
  });
  return b_.concat(pieces, axis_);
}

Value Parts::scatterSum(Value partial) const {
  return b_.reshape(reduceScatter(b_, byRank(partial), split_.getMeshAxes()), local_);
}

Value Parts::swap(Value part, SplitAttr other) const {
  const Value received = allToAll(b_, Parts(b_, other, local_).byRank(part), split_.getMeshAxes());
  return Parts(b_, split_, other.localShape(whole_, meshOf(b_))).join(received);
}

Value Parts::take(Value whole) const {
  if (isConsecutive_)
    return pick(byRank(whole));
  const int64_t length = whole_[axis_];
  const int64_t own = local_[axis_];
  const Value byIndex = b_.transpose(b_.reshape(whole, {outer_, length, inner_}), {1, 0, 2});
  const Value indices = wholeIndices();
  const Value rows = rowsOf(b_, b_.reshape(byIndex, {length, outer_ * inner_}), indices);
  return b_.reshape(b_.transpose(b_.reshape(rows, {own, outer_, inner_}), {1, 0, 2}), local_);
}

Value Parts::pick(Value parts) const {
  const int64_t units = local_.front() / split_.getUnit();
  const Value table = b_.reshape(parts, {ranks_ * units, split_.getUnit() * inner_});
  return b_.reshape(rowsOf(b_, table, consecutive({units})), local_);
}

Value Parts::withPadding(Value part, double fill) const {
  const Value inside = alongAxis([&](const Run& run, Term places) -> Value {
    return b_.compare(Comparison::lt, places, real(run.length));
  });
  const Value x = isFloat(part) ? b_.cast(part, b_.getF32Type()) : part;
  return b_.cast(b_.select(spread(inside), x, b_.like(x, fill)), elementOf(part));
}

Value Parts::positions() const {
  if (isConsecutive_)
    return consecutive(local_);
  const Dims strides = Layout::dense(whole_).strides;
  Term positions = spread(wholeIndices()) * real(strides[axis_]);
  for (int64_t axis = 0; axis < std::ssize(whole_); ++axis)
    if (axis != axis_ && whole_[axis] > 1)
      positions = positions + b_.iota(local_, axis) * real(strides[axis]);
  return positions;
}

Value Parts::consecutive(ArrayRef<int64_t> shape) const {
  const Value start = b_(position_) * real(product(shape));
  return b_.apply<IotaOp>(mlir::RankedTensorType::get(shape, b_.getI32Type())) + start;
}

Value Parts::localIndices(Value indices) const {
  Value local = b_.like(indices, -1);
  for (const Run& run : runs_) {
    for (int64_t segment = 0; segment < run.count; ++segment) {
      const Term inSegment = b_(indices) + real(-run.start - (segment * run.length));
      const Term inPart = inSegment - b_(position_) * real(run.part);
      Value own = b_.compare(Comparison::lt, inSegment, real(run.length));
      own = b_.apply<AndOp>(own, b_.compare(Comparison::ge, inPart, 0.0));
      own = b_.apply<AndOp>(own, b_.compare(Comparison::lt, inPart, real(run.part)));
      local = b_.select(own, inPart + real(run.localStart + (segment * run.part)), local);
    }
  }
  return local;
}

Value Parts::alongAxis(llvm::function_ref<Value(const Run&, Term)> each) const {
  const auto pieces = llvm::map_to_vector(runs_, [&](const Run& run) -> Value {
    const Term first = b_(position_) * real(run.part);
    const Term places = b_.iota({run.count, run.part}, 1) + first;
    return b_.reshape(each(run, places), {run.count * run.part});
  });
  return b_.concat(pieces, 0);
}

Value Parts::wholeIndices() const {
  return alongAxis([&](const Run& run, Term places) -> Value {
    const Term inRun =
        run.count > 1 ? places + b_.iota(shapeOf(places), 0) * real(run.length) : places;
    return inRun + real(run.start);
  });
}

Term Parts::spread(Value line) const {
  const Dims shape = resized(Dims(local_.size(), 1), axis_, local_[axis_]);
  return b_.broadcast(b_.reshape(line, shape), local_);
}

} // namespace ingot::passes::sharding
