#include "frontend/graph/op_site.h"

#include <ingot/parallel.h>

namespace ingot {
namespace {

bool addUpTo(llvm::ArrayRef<int64_t> segments, int64_t size) {
  for (int64_t length : segments) {
    if (length < 1 || length > size)
      return false;
    size -= length;
  }
  return size == 0;
}

} // namespace

Tensor parallelize(const Tensor& parameter, const TensorSplit& split, Here here) {
  detail::OpSite site(here, parameter);
  const mlir::Value value = site.use(parameter);
  ir::ReadOp read = site.graph().readOf(value);
  if (!read || !site.graph().parameters.contains(read.getState()))
    site.fail("only a parameter can be split among ranks; what is computed from it follows");

  // An expert does not see the axis along which its parameter is stacked.
  const int64_t axis = site.axisOf(value, split.axis) + ir::rankOf(read) - ir::rankOf(value);
  const int64_t size = ir::shapeOf(read)[axis];
  const std::vector<int64_t> segments = split.segments.empty() ? std::vector{size} : split.segments;
  if (!addUpTo(segments, size))
    site.fail("the segments {} must be positive and add up to the {} of axis {} of {}",
              toString(split.segments), size, axis, toString(parameter.shape()));
  for (int64_t length : segments)
    if (split.headSize < 1 || length % split.headSize != 0)
      site.fail("a length of {} is no whole number of heads of size {}", length, split.headSize);
  if (split.padded && split.headSize > 1)
    site.fail("heads cannot be padded");

  const auto hint = ir::SplitAttr::get(read.getContext(), ir::MeshAxes::tensor, axis, segments,
                                       split.headSize, split.padded);
  const ir::StateOp state = site.graph().symbols.state(read.getState());
  if (const ir::SplitAttr known = ir::kSplitHint.of(state); known && known != hint)
    site.fail("'{}' is already split in another way", read.getState().str());
  ir::kSplitHint.set(state, hint);
  return parameter;
}

void keepUnsharded(const Scope& scope, Here here) {
  detail::OpSite site(here, scope);
  const std::vector<std::string> paths = detail::selectParameters(site.graph(), scope.path());
  if (paths.empty())
    site.fail("there is no parameter at or below '{}'", scope.path());
  for (const std::string& path : paths)
    ir::kUnsharded.set(site.graph().symbols.state(path));
}

} // namespace ingot
