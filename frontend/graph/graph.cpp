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

Graph::Graph() : record_(std::make_shared<GraphRecord>()) {}

Scope Graph::root() const { return detail::rootOf(record_); }

Tensor Graph::input(std::string_view name, DType dtype, const Shape& shape, Here here) {
  OpSite site(here, root());
  const mlir::Type type = site.typeOf(shape, dtype);
  if (name.empty() || name.starts_with('$'))
    site.fail("'{}' cannot name an input: a name is not empty and does not start with '$'", name);
  if (record_->inputs.contains(name) || record_->symbols.state(name))
    site.fail("'{}' is declared twice; to share it, pass its tensor", name);
  const mlir::Value value = record_->addPlaceholder(type, site.builder().getLoc());
  record_->inputs.emplace(name, value);
  return site.finish(value);
}

void Graph::output(std::string_view name, const Tensor& value, Here here) {
  OpSite site(here, root());
  mlir::Value result = site.use(value);
  // An output that comes straight from an fp32 region has no reason to round.
  if (auto boundary = result.getDefiningOp<ir::BoundaryOp>())
    result = boundary.getX();
  if (name.empty())
    site.fail("an output needs a name");
  if (!record_->outputs.emplace(name, result).second)
    site.fail("the output '{}' is declared twice", name);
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
