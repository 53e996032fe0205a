#include "frontend/graph/op_site.h"

#include "ir/analysis/indexing.h"

#include <ingot/error.h>
#include <llvm/Support/xxhash.h>
#include <mlir/IR/Verifier.h>

#include <cmath>

namespace ingot::detail {
namespace {

/// Sums of a few such tensors' bytes still fit 63 bits.
constexpr int64_t kMostElements = int64_t{1} << 44;

constexpr std::string_view kUndefined = "this tensor is empty: no op made it";

std::shared_ptr<const ScopeNode> scopeOfLatest(Here here, llvm::ArrayRef<Tensor> operands) {
  const Node* latest = nullptr;
  for (const Tensor& operand : operands)
    if (const Node* node = Access::node(operand);
        node && (!latest || node->number > latest->number))
      latest = node;
  if (!latest)
    failAt(here, nullptr, kUndefined);
  return latest->scope;
}

/// A layer's result belongs to the scope that called the layer.
std::shared_ptr<const ScopeNode> callerOfLayerOr(std::shared_ptr<const ScopeNode> scope) {
  const auto layer = Access::outermostLayer();
  if (!layer || layer->graph != scope->graph)
    return scope;
  return layer->parent ? layer->parent : layer;
}

mlir::Location locate(Here here, const ScopeNode& scope) {
  const auto layer = Access::innermostLayer();
  const ir::Origin origin{here.file_name(), here.line(), layer ? layer->path : scope.path};
  return origin.toLocation(&scope.graph->context);
}

} // namespace

void failAt(Here here, const ScopeNode* scope, std::string_view message) {
  here = Access::callerOr(here);
  std::string text = fmt::format("{}:{}: error: {}", here.file_name(), here.line(), message);
  const auto layer = Access::outermostLayer();
  if (layer)
    scope = layer.get();
  if (scope && !scope->path.empty())
    text += fmt::format("\n{}:{}: note: inside {}", scope->here.file_name(), scope->here.line(),
                        scope->path);
  throw InputError(text);
}

OpSite::OpSite(Here here, llvm::ArrayRef<Tensor> operands)
    : OpSite(here, scopeOfLatest(here, operands)) {}

OpSite::OpSite(Here here, const Scope& scope) : OpSite(here, Access::node(scope)) {}

OpSite::OpSite(Here here, std::shared_ptr<const ScopeNode> scope)
    : here_(Access::callerOr(here)), scope_(std::move(scope)),
      builder_(locate(here_, *scope_), graph().ops->getTerminator()) {
  addRegionAttributes(builder_);
}

ir::Term OpSite::use(const Tensor& tensor) {
  const Node* node = Access::node(tensor);
  if (!node)
    fail("{}", kUndefined);
  if (node->scope->graph != scope_->graph)
    fail("cannot mix the tensors of two graphs");
  if (graph().stepValues.contains(node->value))
    fail("a tensor of a scan's body is used outside the scan; return it from the body");
  if (auto read = insideFp32Region() ? graph().readOf(ir::stripViews(node->value)) : nullptr)
    if (ir::StateOp state = graph().symbols.state(read.getState());
        state.getRole() == ir::Role::parameter)
      state.setFp32(true);
  return builder_(node->value);
}

ir::Term OpSite::use(const Tensor& tensor, std::string_view what,
                     std::initializer_list<DType> dtypes) {
  const ir::Term value = use(tensor);
  if (!llvm::is_contained(dtypes, tensor.dtype())) {
    const auto names = llvm::map_to_vector(dtypes, [](DType dtype) { return toString(dtype); });
    fail("{} must be {}, not {} {}", what, fmt::join(names, " or "), toString(tensor.dtype()),
         toString(tensor.shape()));
  }
  return value;
}

int64_t OpSite::axisOf(mlir::Value value, int axis) const {
  const int64_t rank = ir::rankOf(value);
  if (axis < -rank || axis >= rank)
    fail("{} has no axis {}", ir::describe(ir::shapeOf(value)), axis);
  return axis < 0 ? axis + rank : axis;
}

void OpSite::checkShape(llvm::ArrayRef<int64_t> shape) const {
  int64_t count = 1;
  for (int64_t size : shape) {
    if (size < 1)
      fail("the shape {} has a size below 1", ir::describe(shape));
    if (size > kMostElements / count)
      fail("the shape {} is too big for any memory", ir::describe(shape));
    count *= size;
  }
}

mlir::RankedTensorType OpSite::typeOf(const Shape& shape, DType dtype) const {
  checkShape(shape);
  if (isFloat(dtype) && dtype != f32)
    fail("a graph has no {} tensors: write it in f32 and set CompileOptions::precision",
         toString(dtype));
  return mlir::RankedTensorType::get(shape, ir::elementType(graph().context, dtype));
}

ir::Term OpSite::constant(llvm::ArrayRef<int64_t> shape, DType dtype, double value) {
  const bool isInteger = value == std::trunc(value) && value >= INT32_MIN && value <= INT32_MAX;
  if ((dtype == i32 && !isInteger) || (dtype == boolean && value != 0 && value != 1))
    fail("{} is no {}; cast the tensor to f32", value, toString(dtype));
  return builder_.constant(shape, typeOf(shape.vec(), dtype).getElementType(), value);
}

ir::Dims OpSite::commonShape(std::string_view verb, llvm::ArrayRef<int64_t> a,
                             llvm::ArrayRef<int64_t> b) const {
  ir::Dims shape(a.size() >= b.size() ? a : b);
  for (auto [size, other] :
       llvm::zip(llvm::reverse(shape), llvm::reverse(a.size() >= b.size() ? b : a))) {
    if (size != other && size != 1 && other != 1)
      fail("cannot {} {} and {}", verb, ir::describe(a), ir::describe(b));
    size = std::max(size, other);
  }
  checkShape(shape);
  return shape;
}

ir::Term OpSite::broadcast(mlir::Value value, llvm::ArrayRef<int64_t> shape,
                           std::string_view what) {
  checkShape(shape);
  const llvm::ArrayRef<int64_t> own = ir::shapeOf(value);
  auto fits = [](int64_t from, int64_t to) { return from == 1 || from == to; };
  if (own.size() > shape.size() || !llvm::all_of_zip(own, shape.take_back(own.size()), fits))
    fail("cannot broadcast {}{} to {}", what, ir::describe(own), ir::describe(shape));
  return builder_.broadcast(value, shape);
}

std::pair<mlir::Value, mlir::Value> OpSite::randomKey(const Scope& scope) {
  const std::string key = scope.path() + Access::node(scope)->use;
  if (!graph().randomPaths.insert(key).second)
    fail("two random ops have the path '{}'; give each a scope of its own", scope.path());
  const uint64_t hash = llvm::xxh3_64bits(key);
  const std::array words = {static_cast<int32_t>(hash), static_cast<int32_t>(hash >> 32U)};
  const mlir::DenseIntElementsAttr site = builder_.getI32TensorAttr(words);
  const mlir::Value stream = builder_.read(graph().symbols.control(ir::kRandomStream));
  ir::Term own = builder_.apply<ir::ConstantOp>(site.getType(), site);
  // Each step of a scan is a site of its own. The odd factor keeps nested scans' positions apart.
  for (const mlir::Value position : graph().scanPositions)
    own = own * static_cast<double>(static_cast<int32_t>(0x9E3779B1)) + position;
  return {stream, own};
}

void OpSite::verify(mlir::Operation* op) const {
  std::string message;
  {
    const mlir::ScopedDiagnosticHandler capture(
        op->getContext(), [&](mlir::Diagnostic& diagnostic) { message = diagnostic.str(); });
    if (mlir::succeeded(mlir::verify(op, false)))
      return;
  }
  // "'ingot.matmul' op needs" reads "matmul needs".
  fail("{} {}", op->getName().stripDialect().str(),
       llvm::StringRef(message).split("' op ").second.str());
}

Tensor OpSite::finish(mlir::Value value) const {
  checkShape(ir::shapeOf(value));
  return Access::tensor(callerOfLayerOr(scope_), value);
}

Tensor OpSite::finishFrom(mlir::Value source, mlir::Value value) {
  if (value == source && ir::isFloat(value))
    value = builder_.apply<ir::ReshapeOp>(value.getType(), value);
  return finish(value);
}

Tensor Access::tensor(std::shared_ptr<const ScopeNode> scope, mlir::Value value) {
  const uint64_t number = scope->graph->tensorsMade++;
  const DType integer = ir::elementOf(value).isInteger(1) ? boolean : i32;
  Tensor tensor;
  tensor.node_ = std::make_shared<Node>(Node{std::move(scope), value, ir::shapeOf(value).vec(),
                                             ir::isFloat(value) ? f32 : integer, number});
  return tensor;
}

} // namespace ingot::detail

namespace ingot {

const Shape& Tensor::shape(Here here) const {
  if (!node_)
    detail::failAt(here, nullptr, detail::kUndefined);
  return node_->shape;
}

DType Tensor::dtype(Here here) const {
  shape(here);
  return node_->dtype;
}

int Tensor::rank(Here here) const { return static_cast<int>(shape(here).size()); }

int64_t Tensor::size(int axis, Here here) const {
  const detail::OpSite site(here, *this);
  return node_->shape[site.axisOf(node_->value, axis)];
}

} // namespace ingot
