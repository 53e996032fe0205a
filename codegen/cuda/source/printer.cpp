#include "codegen/cuda/source/printer.h"

#include <fmt/ranges.h>
#include <mlir/Dialect/Arith/IR/Arith.h>

namespace ingot::codegen::cuda {

void Source::block(llvm::StringRef header, llvm::function_ref<void()> inside) {
  line("{}{}{{", header.str(), header.empty() ? "" : " ");
  ++depth_;
  inside();
  --depth_;
  line("}}");
}

void Source::unrolled(llvm::StringRef name, int64_t count, llvm::function_ref<void()> inside) {
  line("#pragma unroll");
  block(fmt::format("for (int {0} = 0; {0} < {1}; ++{0})", name.str(), count), inside);
}

void Source::lambda(llvm::StringRef name, llvm::StringRef parameters,
                    llvm::function_ref<void()> inside) {
  block(fmt::format("const auto {} = [&]({})", name.str(), parameters.str()), inside);
  text_.insert(text_.size() - 1, ";");
}

Point Point::at(int64_t axis, const std::string& index) const {
  Point inner = *this;
  inner.indices_.resize(std::max<size_t>(indices_.size(), axis + 1));
  inner.indices_[axis] = index;
  return inner;
}

Point Point::at(llvm::ArrayRef<std::string> indices) const {
  Point inner = *this;
  inner.indices_.resize(std::max(indices_.size(), indices.size()));
  llvm::copy(indices, inner.indices_.begin());
  return inner;
}

std::string Point::operator[](mlir::Value value) {
  if (knows(value))
    return known_.at(value);
  if (auto constant = value.getDefiningOp<mlir::arith::ConstantOp>())
    return literal(constant.getValue());

  std::string expression;
  if (mlir::Operation* op = value.getDefiningOp()) {
    expression = expressionFor(
        op, llvm::map_to_vector(op->getOperands(), [&](mlir::Value x) { return (*this)[x]; }));
  } else {
    const Leaf& leaf = kernel_->leafOf(mlir::cast<mlir::BlockArgument>(value));
    assert(leaf.kind != Leaf::Kind::given && "a given leaf is used before it is given");
    expression =
        leaf.kind == Leaf::Kind::load ? element(leaf.argument, leaf.at) : offsetOf(leaf.at);
  }
  const std::string name = source_->fresh("t");
  source_->line("const {} {} = {};", typeName(value.getType()).str(), name, expression);
  return known_[value] = name;
}

void Point::hoist(mlir::Value value) {
  kernel_->forInvariants(
      value, [&](mlir::Value part) { return known_.contains(part); },
      [&](size_t axis) { return axis < indices_.size() && !indices_[axis].empty(); },
      [&](mlir::Value part) { (*this)[part]; });
}

void Point::store(llvm::ArrayRef<Store> stores) {
  const auto values =
      llvm::map_to_vector(stores, [&](const Store& store) { return (*this)[store.value]; });
  for (auto [store, value] : llvm::zip(stores, values))
    source_->line("{} = {};", element(store.argument, store.at), value);
}

std::string Point::offsetOf(const ir::Layout& at) const {
  std::vector<std::string> terms;
  for (auto [index, stride] : llvm::zip(indices_, at.strides))
    if (!index.empty() && stride != 0)
      terms.push_back(stride == 1 ? index : fmt::format("{} * {}", index, stride));
  if (at.offset != 0 || terms.empty())
    terms.push_back(std::to_string(at.offset));
  return fmt::to_string(fmt::join(terms, " + "));
}

std::string Point::element(unsigned argument, const ir::Layout& at) const {
  return fmt::format("a.x{}[{}]", argument, offsetOf(at));
}

std::string deviceFunction(const Kernel& kernel, llvm::StringRef name, mlir::Value value,
                           int rank) {
  std::vector<std::string> indices;
  std::string parameters;
  for (int axis = 0; axis < rank; ++axis) {
    indices.push_back(fmt::format("i{}", axis));
    parameters += ", Index " + indices.back();
  }
  Source body;
  body.line("return {};", Point(kernel, body).at(indices)[value]);
  return fmt::format("__device__ __forceinline__ {} {}(const Arguments& a{}) {{\n{}}}\n",
                     typeName(value.getType()).str(), name.str(), parameters, body.take());
}

const Leaf* plainLoad(const Kernel& kernel, mlir::Value value) {
  auto leaf = mlir::dyn_cast<mlir::BlockArgument>(value);
  return leaf && kernel.leafOf(leaf).kind == Leaf::Kind::load ? &kernel.leafOf(leaf) : nullptr;
}

} // namespace ingot::codegen::cuda
