#include "frontend/graph/experts.h"

#include <ingot/ops.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SaveAndRestore.h>

namespace ingot {

using detail::Access;
using detail::OpSite;

namespace {

thread_local const CallSite* innermostCallSite = nullptr;

/// Declares a parameter or a state of the user's, and reads it.
ir::ReadOp declare(OpSite& site, const std::string& path, ir::Role role, mlir::Value initial) {
  detail::GraphRecord& graph = site.graph();
  if (graph.symbols.state(path) || graph.inputs.contains(path))
    site.fail("'{}' is declared twice; to share it, pass its tensor", path);
  ir::StateOp state = graph.symbols.declare(path, role, initial.getType());
  state->setLoc(site.builder().getLoc());
  state.setFp32(role == ir::Role::parameter && detail::insideFp32Region());
  graph.initialValues[path] = initial;
  return site.builder().make<ir::ReadOp>(state.getType(), path);
}

template <class Number>
Tensor table(const Scope& scope, const Shape& shape, DType dtype, std::span<const Number> values,
             Here here) {
  OpSite site(here, scope);
  const mlir::RankedTensorType type = site.typeOf(shape, dtype);
  if (type.getNumElements() != std::ssize(values))
    site.fail("{} takes {} values, not {}", toString(shape), type.getNumElements(), values.size());
  const auto elements =
      mlir::DenseElementsAttr::get(type, llvm::ArrayRef(values.data(), values.size()));
  return site.finish(site.builder().apply<ir::ConstantOp>(type, elements));
}

} // namespace

Scope Scope::operator/(const PathPart& part) const {
  for (llvm::StringRef name : llvm::split(part.text, '/'))
    if (name.empty() || name == "*" || name.starts_with("$"))
      detail::failAt(part.here, node_.get(),
                     fmt::format("'{}' cannot be in a path: a name is not empty, not '*' and does "
                                 "not start with '$'",
                                 part.text));
  return Access::scope(std::make_shared<detail::ScopeNode>(
      detail::ScopeNode{node_->graph, node_, path().empty() ? part.text : path() + "/" + part.text,
                        Access::callerOr(part.here),
                        node_->owner ? (Access::scope(node_->owner) / part).node_ : nullptr,
                        node_->use, node_->isDecoding}));
}

Scope Scope::sharing(const Scope& owner, Here here) const {
  if (owner.node_->graph != node_->graph)
    detail::failAt(here, node_.get(), "a scope cannot share the parameters of another graph");
  detail::ScopeNode node = *node_;
  node.owner = owner.node_->owner ? owner.node_->owner : owner.node_;
  return Access::scope(std::make_shared<detail::ScopeNode>(std::move(node)));
}

Scope Scope::reuse(std::string_view use) const {
  detail::ScopeNode node = *node_;
  node.owner = node_->owner ? node_->owner : node_;
  node.use += fmt::format("${}", use);
  return Access::scope(std::make_shared<detail::ScopeNode>(std::move(node)));
}

bool Scope::isDecoding() const { return node_->isDecoding; }

const std::string& Scope::path() const { return node_->path; }

Tensor Scope::parameter(std::string_view name, const Shape& shape, const Initializer& initializer,
                        Here here) const {
  OpSite site(here, *this);
  site.checkShape(shape);
  const Scope own = (node_->owner ? Access::scope(node_->owner) : *this) / PathPart(name, here);
  if (const auto shared = site.graph().parameters.find(own.path());
      node_->owner && shared != site.graph().parameters.end()) {
    const detail::ExpertTrace* expert = site.graph().expertTrace;
    const mlir::Value value =
        expert && site.graph().symbols.state(own.path())->hasAttr(ir::kExperts)
            ? expert->partOf(site.graph().readOf(shared->second))
            : shared->second;
    if (const Shape known = ir::shapeOf(value).vec(); known != shape)
      site.fail("the shared parameter '{}' is {}, not {}", own.path(), toString(known),
                toString(shape));
    return site.finish(value);
  }
  // Before the initializer runs, or its random op would be blamed for the duplicate path.
  if (site.graph().symbols.state(own.path()))
    site.fail("'{}' is declared twice; to share it, pass its tensor, or take a scope from "
              "Scope::sharing or Scope::reuse",
              own.path());
  if (!initializer)
    site.fail("the parameter '{}' needs an initializer", own.path());
  const Tensor initial = [&] {
    const CallSite call(here);
    const llvm::SaveAndRestore once(site.graph().scanPositions, {});
    return initializer(own, shape);
  }();
  const mlir::Value value = site.use(initial, "a parameter's first value", {f32});
  if (initial.shape() != shape)
    site.fail("the initializer of '{}' gives {}, not {}", own.path(), toString(initial.shape()),
              toString(shape));
  const detail::ExpertTrace* expert = site.graph().expertTrace;
  const ir::ReadOp read =
      declare(site, own.path(), ir::Role::parameter, expert ? expert->batched(value) : value);
  site.graph().parameters[own.path()] = read->getResult(0);
  if (!node_->use.empty())
    site.graph().newInReuse.emplace(own.path(), Access::callerOr(here));
  return expert ? site.finish(expert->partOf(read)) : site.finish(read->getResult(0));
}

Tensor Scope::state(std::string_view name, const Tensor& initial, Here here) const {
  OpSite site(here, *this);
  const Scope own = (node_->owner ? Access::scope(node_->owner) : *this) / PathPart(name, here);
  if (site.graph().expertTrace)
    site.fail("an expert cannot declare the state '{}': no step could assign it", own.path());
  const mlir::Value value = site.use(initial);
  ir::StateOp shared = node_->owner ? site.graph().symbols.state(own.path()) : nullptr;
  if (!shared || shared.getRole() != ir::Role::user)
    return site.finish(declare(site, own.path(), ir::Role::user, value));
  const Tensor known = site.finish(site.builder().read(shared));
  if (shared.getType() != value.getType())
    site.fail("the shared state '{}' is {} {}, not {} {}", own.path(), toString(known.dtype()),
              toString(known.shape()), toString(initial.dtype()), toString(initial.shape()));
  return known;
}

Tensor Scope::cache(std::string_view name, const Shape& shape, Here here) const {
  OpSite site(here, *this);
  const Scope own = (node_->owner ? Access::scope(node_->owner) : *this) / PathPart(name, here);
  if (site.graph().expertTrace)
    site.fail("an expert cannot declare the cache '{}': no function could assign it", own.path());
  const mlir::Value zeros = site.constant(shape, f32, 0);
  ir::StateOp shared = node_->owner ? site.graph().symbols.state(own.path()) : nullptr;
  if (!shared || shared.getRole() != ir::Role::cache)
    return site.finish(declare(site, own.path(), ir::Role::cache, zeros));
  const Tensor known = site.finish(site.builder().read(shared));
  if (known.shape() != shape)
    site.fail("the shared cache '{}' is {}, not {}", own.path(), toString(known.shape()),
              toString(shape));
  return known;
}

Tensor Scope::full(const Shape& shape, double value, DType dtype, Here here) const {
  OpSite site(here, *this);
  return site.finish(site.constant(shape, dtype, value));
}

Tensor Scope::constant(const Shape& shape, std::span<const float> values, Here here) const {
  return table(*this, shape, f32, values, here);
}

Tensor Scope::constant(const Shape& shape, std::span<const int32_t> values, Here here) const {
  return table(*this, shape, i32, values, here);
}

Tensor Scope::iota(int64_t count, Here here) const {
  OpSite site(here, *this);
  auto op = site.builder().make<ir::IotaOp>(site.typeOf({count}, i32));
  site.verify(op);
  return site.finish(op);
}

Tensor Scope::training(Here here) const {
  const OpSite site(here, *this);
  return site.finish(site.graph().training);
}

Tensor Scope::predicting(Here here) const {
  const OpSite site(here, *this);
  return site.finish(site.graph().predicting);
}

Tensor uniform(const Scope& scope, const Shape& shape, Here here) {
  OpSite site(here, scope);
  const mlir::Type type = site.typeOf(shape, f32);
  const auto [stream, key] = site.randomKey(scope);
  return site.finish(site.builder().apply<ir::RandomOp>(type, stream, key, mlir::Value()));
}

CallSite::CallSite(Here here) : outer_(innermostCallSite), here_(Access::callerOr(here)) {
  innermostCallSite = this;
}

CallSite::CallSite(const Scope& scope, Here here) : CallSite(here) { scope_ = Access::node(scope); }

CallSite::~CallSite() { innermostCallSite = outer_; }

void CallSite::fail(std::string_view message) const { detail::failAt(here_, nullptr, message); }

Scope Access::scope(std::shared_ptr<const detail::ScopeNode> node) {
  Scope scope;
  scope.node_ = std::move(node);
  return scope;
}

Here Access::callerOr(Here here) {
  return innermostCallSite && innermostCallSite->here_.line() > 0 ? innermostCallSite->here_ : here;
}

std::shared_ptr<const detail::ScopeNode> Access::outermostLayer() {
  std::shared_ptr<const detail::ScopeNode> scope;
  for (const CallSite* site = innermostCallSite; site; site = site->outer_)
    if (site->scope_)
      scope = site->scope_;
  return scope;
}

std::shared_ptr<const detail::ScopeNode> Access::innermostLayer() {
  for (const CallSite* site = innermostCallSite; site; site = site->outer_)
    if (site->scope_)
      return site->scope_;
  return nullptr;
}

} // namespace ingot
