#include "frontend/graph/op_site.h"
#include "passes/numerics/fp32_regions.h"

namespace ingot {

using detail::Access;
using detail::GraphRecord;
using detail::OpSite;

namespace {

mlir::OwningOpRef<mlir::ModuleOp> emptyModule(mlir::MLIRContext& context) {
  context.loadDialect<ir::IngotDialect, mlir::func::FuncDialect>();
  context.printOpOnDiagnostic(false);
  return mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
}

} // namespace

GraphRecord::GraphRecord()
    : context(mlir::MLIRContext::Threading::DISABLED), module(emptyModule(context)),
      symbols(*module), ops(&symbols.addEntry(ir::Phase::predict).front()),
      training(addPlaceholder(mlir::RankedTensorType::get({}, ir::elementType(context, boolean)),
                              module->getLoc())),
      predicting(addPlaceholder(training.getType(), module->getLoc())) {}

mlir::Value GraphRecord::addPlaceholder(mlir::Type type, mlir::Location location) {
  return ops->addArgument(type, location);
}

Scope detail::rootOf(const std::shared_ptr<GraphRecord>& graph) {
  return Access::scope(std::make_shared<ScopeNode>(ScopeNode{.graph = graph}));
}

std::vector<std::string> detail::selectParameters(const GraphRecord& graph,
                                                  std::string_view pattern) {
  std::vector<std::string> paths;
  for (const auto& [path, read] : graph.parameters)
    if (passes::selectsPath(pattern, path))
      paths.push_back(path);
  return paths;
}

mlir::Value detail::unrounded(mlir::Value output) {
  auto boundary = unaliased(output).getDefiningOp<ir::BoundaryOp>();
  return boundary ? boundary.getX() : output;
}

Graph::Graph() : record_(std::make_shared<GraphRecord>()) {}

Scope Graph::root() const { return detail::rootOf(record_); }

Tensor Graph::input(std::string_view name, DType dtype, const Shape& shape, Here here) {
  OpSite site(here, root());
  const mlir::Type type = site.typeOf(shape, dtype);
  if (name.empty() || name.starts_with('$'))
    site.fail("'{}' cannot name an input: a name is not empty and does not start with '$'", name);
  const auto [first, last] = record_->inputs.equal_range(name);
  const auto clashes = [&](const auto& other) {
    const mlir::RankedTensorType known = ir::typeOf(other.second);
    return known == type || known.getRank() != std::ssize(shape) || known.clone(shape) != type;
  };
  if (std::any_of(first, last, clashes) || record_->symbols.state(name))
    site.fail("'{}' is declared twice; to share it, pass its tensor", name);
  const mlir::Value value = record_->addPlaceholder(type, site.builder().getLoc());
  record_->inputs.emplace(name, value);
  return site.finish(value);
}

void Graph::output(std::string_view name, const Tensor& value, Here here) {
  OpSite site(here, root());
  const mlir::Value result = detail::unrounded(site.use(value));
  if (name.empty())
    site.fail("an output needs a name");
  if (!record_->outputs.emplace(name, result).second)
    site.fail("the output '{}' is declared twice", name);
}

NamedFunction Graph::function(std::string_view name,
                              const std::vector<std::pair<std::string, Tensor>>& outputs,
                              Here here) {
  OpSite site(here, root());
  if (name.empty())
    site.fail("a function needs a name");
  if (llvm::any_of(record_->functions, [&](const auto& other) { return other.name == name; }))
    site.fail("the function '{}' is declared twice", name);
  detail::FunctionRecord record = {std::string(name), Access::callerOr(here)};
  for (const auto& [output, value] : outputs)
    if (output.empty() ||
        !record.outputs.emplace(output, detail::unrounded(site.use(value))).second)
      site.fail("'{}' cannot name an output of '{}': it is empty or taken", output, name);
  NamedFunction function;
  function.graph_ = record_;
  function.record_ = &record_->functions.emplace_back(std::move(record));
  return function;
}

Tensor Graph::parameter(std::string_view path, Here here) const {
  const OpSite site(here, root());
  const auto found = record_->parameters.find(path);
  if (found == record_->parameters.end())
    site.fail("there is no parameter '{}'", path);
  return site.finish(found->second);
}

std::vector<std::string> Graph::parameterPaths(std::string_view pattern) const {
  return detail::selectParameters(*record_, pattern);
}

void Graph::freeze(std::string_view pattern, Here here) {
  const std::vector<std::string> paths = parameterPaths(pattern);
  if (paths.empty())
    OpSite(here, root()).fail("'{}' selects no parameter", pattern);
  record_->frozen.insert(paths.begin(), paths.end());
}

} // namespace ingot
