// Prints values of a kernel's scalar body as CUDA C++, one named temporary a node.
#pragma once

#include "codegen/kernel/kernel.h"

#include <fmt/format.h>

#include <string>

namespace ingot::codegen::cuda {

/// Indented text, and names that are unique within it.
class Source {
public:
  template <class... Args> void line(fmt::format_string<Args...> format, Args&&... args) {
    text_.append(2 * depth_, ' ');
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
    text_ += '\n';
  }
  /// `header { ... }`
  void block(llvm::StringRef header, llvm::function_ref<void()> inside);
  /// `for (int name = 0; name < count; ++name) { ... }`, unrolled.
  void unrolled(llvm::StringRef name, int64_t count, llvm::function_ref<void()> inside);
  /// `const auto name = [&](parameters) { ... };`
  void lambda(llvm::StringRef name, llvm::StringRef parameters, llvm::function_ref<void()> inside);
  std::string fresh(llvm::StringRef stem) { return stem.str() + std::to_string(names_++); }
  std::string take() { return std::move(text_); }

private:
  std::string text_;
  int depth_ = 1;
  int names_ = 0;
};

/// A float type's name, bool, or for integers, which wrap around, unsigned and unsigned long long.
llvm::StringRef typeName(mlir::Type element);
/// An expression for exactly this number.
std::string literal(mlir::TypedAttr number);
/// The expression for an op of the scalar body, given those for its operands.
std::string expressionFor(mlir::Operation* op, llvm::ArrayRef<std::string> operands);

/// A place in an index space, and the temporaries that are in scope there. A copy is an inner
/// scope: it sees what this one has printed so far.
class Point {
public:
  Point(const Kernel& kernel, Source& source) : kernel_(&kernel), source_(&source) {}

  /// With the index along one axis set to an expression.
  Point at(int64_t axis, const std::string& index) const;
  Point at(llvm::ArrayRef<std::string> indices) const;

  /// The name of a value, after printing whatever it needs that is not in scope yet.
  std::string operator[](mlir::Value value);
  /// Says that an expression holds a value: a given leaf, or a load that is already done.
  void give(mlir::Value value, std::string expression) { known_[value] = std::move(expression); }
  bool knows(mlir::Value value) const { return known_.contains(value); }
  /// Prints the parts of a value that the indices so far decide.
  void hoist(mlir::Value value);
  /// Computes all values before it writes any, as a kernel that works in place must.
  void store(llvm::ArrayRef<Store> stores);

  /// The position that a layout gives this point. An axis without an index counts as 0.
  std::string offsetOf(const ir::Layout& at) const;
  /// "a.x2[i0 * 64 + i1]"
  std::string element(unsigned argument, const ir::Layout& at) const;

private:
  const Kernel* kernel_;
  Source* source_;
  llvm::SmallVector<std::string, 4> indices_;
  llvm::DenseMap<mlir::Value, std::string> known_;
};

/// `__device__ T name(const Arguments& a, Index i0, ...)`: one element of a value of the body that
/// needs no given leaf, by its `rank` indices.
std::string deviceFunction(const Kernel& kernel, llvm::StringRef name, mlir::Value value, int rank);

/// The load that a value of the body is, if it is nothing else; otherwise null.
const Leaf* plainLoad(const Kernel& kernel, mlir::Value value);

} // namespace ingot::codegen::cuda
