#pragma once

#include "frontend/graph/records.h"
#include "ir/builder.h"

#include <fmt/format.h>

namespace ingot::detail {

/// Throws the InputError for a fault at `here`, inside `scope` if there is one.
[[noreturn]] void failAt(Here here, const ScopeNode* scope, std::string_view message);

/// Gives the builder the attributes of the fp32 and recompute regions that are open on this thread.
void addRegionAttributes(ir::Builder& b);
bool insideFp32Region();

/// One call of the API: where it stands in the user's code and in the model, and the builder for
/// its ops.
class OpSite {
public:
  /// An op without a scope of its own is taken to be in the scope of its latest operand.
  OpSite(Here here, llvm::ArrayRef<Tensor> operands);
  OpSite(Here here, const Scope& scope);

  GraphRecord& graph() const { return *scope_->graph; }
  ir::Builder& builder() { return builder_; }

  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) const {
    failAt(here_, scope_.get(), fmt::format(format, std::forward<Args>(args)...));
  }

  /// An operand's value. It must exist and belong to this graph.
  ir::Term use(const Tensor& tensor);
  /// An operand's value, which must have one of the types. `what` names it in the error.
  ir::Term use(const Tensor& tensor, std::string_view what, std::initializer_list<DType> dtypes);

  /// An axis counted from 0, given one that may count from the end.
  int64_t axisOf(mlir::Value value, int axis) const;
  /// Refuses sizes below 1 and tensors that no machine could hold.
  void checkShape(llvm::ArrayRef<int64_t> shape) const;
  mlir::RankedTensorType typeOf(const Shape& shape, DType dtype) const;
  /// Refuses a number that the type cannot hold.
  ir::Term constant(llvm::ArrayRef<int64_t> shape, DType dtype, double value);
  /// The shape that both broadcast to. The error reads "cannot <verb> [2,3] and [4]".
  ir::Dims commonShape(std::string_view verb, llvm::ArrayRef<int64_t> a,
                       llvm::ArrayRef<int64_t> b) const;
  ir::Term broadcast(mlir::Value value, llvm::ArrayRef<int64_t> shape, std::string_view what);

  /// Reserves the scope's path for one random op, and gives that op's two operands.
  std::pair<mlir::Value, mlir::Value> randomKey(const Scope& scope);

  /// Reports what the op's verifier finds as the user's error.
  void verify(mlir::Operation* op) const;
  Tensor finish(mlir::Value value) const;
  /// For an op that may leave `source` as it is. The result is then still a value of its own, whose
  /// uses `grad` can tell from the source's: a reshape to the same shape, which the export drops.
  Tensor finishFrom(mlir::Value source, mlir::Value value);

private:
  OpSite(Here here, std::shared_ptr<const ScopeNode> scope);

  Here here_;
  std::shared_ptr<const ScopeNode> scope_;
  ir::Builder builder_;
};

} // namespace ingot::detail
