// Checks of a library function's arguments. They name the function that the user called, where a
// failure further in would name a primitive that the user never wrote.
#pragma once

#include <fmt/core.h>
#include <ingot/scope.h>
#include <ingot/tensor.h>

#include <string>
#include <string_view>

namespace ingot::inline library {

/// "f32 [8,1024]"
std::string describe(const Tensor& x);

/// The CallSite of a library function, which knows the function's name.
class Call {
public:
  Call(std::string_view function, Here here) : function_(function), site_(here) {}
  Call(std::string_view function, const Scope& scope, Here here)
      : function_(function), site_(scope, here) {}

  /// Fails with "<function> needs <expected>, but got <received>".
  [[noreturn]] void reject(std::string_view expected, std::string_view received) const;

  void needFloat(const Tensor& x) const;
  /// f32 or i32
  void needNumbers(const Tensor& x) const;
  /// f32 tensors of one shape. Broadcasting would quietly turn [n,1] against [n] into all pairs.
  void needAlike(const Tensor& predictions, const Tensor& targets) const;
  /// Two operands as tensors of one type and one shape.
  std::pair<Tensor, Tensor> pair(const Operand& a, const Operand& b) const;
  std::pair<Tensor, Tensor> floatPair(const Operand& a, const Operand& b) const;
  /// f32 [..., width]
  void needRows(const Tensor& x) const;
  /// f32 [batch, time, width]
  void needSequences(const Tensor& x) const;
  /// f32 [batch, keys, any width], for x to attend to.
  void needContext(const Tensor& context, const Tensor& x) const;
  /// An axis of x counted from 0, given one that may count from the end.
  int axisOf(const Tensor& x, int axis) const;
  void needPositive(std::string_view name, double value) const;
  /// In [0, 1).
  void needProbability(std::string_view name, double value) const;

private:
  std::string_view function_;
  CallSite site_;
};

} // namespace ingot::inline library
