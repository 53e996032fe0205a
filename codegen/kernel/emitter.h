// A thin layer over OpBuilder, so that code which emits a kernel reads like that kernel.
#pragma once

#include "ir/ops.h"

#include <concepts>
#include <variant>

namespace ingot::codegen {

class Emitter;

/// A scalar or a vector in a kernel. Integers are signed.
class Val {
public:
  Val() = default;
  Val(Emitter& emitter, mlir::Value value) : emitter_(&emitter), value_(value) {}

  operator mlir::Value() const { return value_; }
  explicit operator bool() const { return static_cast<bool>(value_); }
  Emitter& emitter() const { return *emitter_; }
  mlir::Type type() const { return value_.getType(); }
  mlir::Type element() const;
  /// This value's type, scalar or vector, with another element type.
  mlir::Type typeWith(mlir::Type element) const;

private:
  Emitter* emitter_ = nullptr;
  mlir::Value value_;
};

using Vals = llvm::SmallVector<Val, 4>;

/// A Val, or a number that takes the type of whatever it meets.
class Num {
public:
  Num(Val value) : content_(value) {}
  Num(double number) : content_(number) {}
  template <std::integral Integer> Num(Integer number) : content_(static_cast<int64_t>(number)) {}

  Val as(Emitter& emitter, mlir::Type type) const;
  Val like(Val model) const { return as(model.emitter(), model.type()); }

private:
  std::variant<Val, int64_t, double> content_;
};

class Emitter : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  template <class Op, class... Args> Val emit(Args&&... args) {
    return {*this, createOrFold<Op>(std::forward<Args>(args)...)};
  }
  /// An i64, the type of all indices.
  Val index(Num number) { return number.as(*this, getI64Type()); }

  void forRange(Num begin, Num end, int64_t step, llvm::function_ref<void(Val)> body);
  /// A loop that carries values from one iteration to the next, and returns the last ones.
  Vals fold(Num begin, Num end, int64_t step, const Vals& initial,
            llvm::function_ref<Vals(Val, const Vals&)> body);
  void when(Val condition, llvm::function_ref<void()> then,
            llvm::function_ref<void()> otherwise = {});
  /// The values of whichever branch runs.
  Vals choose(Val condition, llvm::function_ref<Vals()> then, llvm::function_ref<Vals()> otherwise);

private:
  Vals wrap(mlir::ValueRange values);
  void yield(const Vals& values);
};

Val operator+(Val a, Num b);
Val operator-(Val a, Num b);
Val operator*(Val a, Num b);
/// Between integers, / and % are for indices: both sides must not be negative.
Val operator/(Val a, Num b);
Val operator%(Val a, Num b);
Val operator-(Val x);
Val operator&(Val a, Num b);
Val operator|(Val a, Num b);
Val operator^(Val a, Num b);
Val operator<<(Val a, Num b);
/// Shifts in zeros.
Val operator>>(Val a, Num b);

Val compare(ir::Comparison comparison, Val a, Num b);
inline Val operator==(Val a, Num b) { return compare(ir::Comparison::eq, a, b); }
inline Val operator!=(Val a, Num b) { return compare(ir::Comparison::ne, a, b); }
inline Val operator<(Val a, Num b) { return compare(ir::Comparison::lt, a, b); }
inline Val operator<=(Val a, Num b) { return compare(ir::Comparison::le, a, b); }
inline Val operator>(Val a, Num b) { return compare(ir::Comparison::gt, a, b); }
inline Val operator>=(Val a, Num b) { return compare(ir::Comparison::ge, a, b); }

Val select(Val condition, Val ifTrue, Num ifFalse);
/// x unless it is beyond the bound; so a NaN in x stays, and one in the bound is ignored.
Val atLeast(Val x, Num bound);
Val atMost(Val x, Num bound);
Val isNan(Val x);
Val fma(Val a, Num b, Num c);
Val bitcast(Val x, mlir::Type element);
/// Converts between integer types; a boolean widens to 0 or 1.
Val resize(Val x, mlir::Type element);

} // namespace ingot::codegen
