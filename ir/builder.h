// Builds IR the way the mathematics reads: `g * (1 - y * y)`. Result types are inferred here.
#pragma once

#include "ir/ops.h"

namespace ingot::ir {

/// Gives the ops it makes one location and one set of attributes (see ods/keys.td).
class Builder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  /// Builds just before, or just after, `op`, with its location and its attributes.
  static Builder before(Operation* op);
  static Builder after(Operation* op);

  template <class Attr> void addAttribute(const AttrKey<Attr>& key, Attr value) {
    attributes_.set(key, value);
  }
  void addAttribute(const AttrKey<mlir::UnitAttr>& key) { addAttribute(key, getUnitAttr()); }
  /// Adds this builder's attributes to an op that was made some other way.
  void annotate(Operation* op) const;

  template <class Op, class... Args> Op make(Args&&... args) {
    Op op = Op::create(*this, getLoc(), std::forward<Args>(args)...);
    annotate(op);
    return op;
  }
  template <class Op, class... Args> Term apply(Args&&... args) {
    return {*this, make<Op>(std::forward<Args>(args)...)->getResult(0)};
  }
  Term operator()(Value value) { return {*this, value}; }

  Term constant(ArrayRef<int64_t> shape, Type element, double value);
  /// A constant with the type of `model`.
  Term like(Value model, double value);
  /// Each element's index along `axis`.
  Term iota(ArrayRef<int64_t> shape, int64_t axis);
  Term read(StateOp state);
  void write(StateOp state, Value value);

  Term cast(Value x, Type element);
  Term compare(Comparison comparison, Value a, Value b);
  Term compare(Comparison comparison, Value a, double b);
  /// A condition of lower rank, such as a scalar, is broadcast.
  Term select(Value condition, Value ifTrue, Value ifFalse);
  /// x where `condition` holds, else zero.
  Term onlyWhere(Value condition, Value x);

  Term reshape(Value x, ArrayRef<int64_t> shape);
  /// Aligns the innermost axes, as NumPy does.
  Term broadcast(Value x, ArrayRef<int64_t> shape);
  Term transpose(Value x, ArrayRef<int64_t> order);
  /// Swaps the last two axes.
  Term transpose(Value x);
  Term slice(Value x, int64_t axis, int64_t start, int64_t size);
  Term concat(mlir::ValueRange pieces, int64_t axis);

  Term reduce(Reducer reducer, Value x, ArrayRef<int64_t> axes);
  /// Reduces to a scalar.
  Term reduceAll(Reducer reducer, Value x);
  /// Reduces each run of `block` positions of `axis`; the last run may be shorter.
  Term reduceBlocks(Reducer reducer, Value x, int64_t axis, int64_t block);
  /// The result is f32 unless `element` says otherwise.
  Term matmul(Value a, Value b, Value bias = {}, Type element = {}, mlir::ValueRange scales = {});

private:
  mlir::NamedAttrList attributes_;
};

// The right operand is broadcast to the left one's shape.
Term operator+(Term a, Value b);
Term operator-(Term a, Value b);
Term operator*(Term a, Value b);
Term operator/(Term a, Value b);
Term operator+(Term a, double b);
Term operator*(Term a, double b);
Term operator-(double a, Term b);
Term operator-(Term x);

} // namespace ingot::ir
