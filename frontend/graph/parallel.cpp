#include "frontend/graph/op_site.h"
#include "ir/sharding.h"
#include "ir/split_hint.h"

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
  ir::SplitHint hint{.axis = site.axisOf(value, split.axis) + ir::rankOf(read) - ir::rankOf(value),
                     .segments = ir::Dims(llvm::ArrayRef(split.segments)),
                     .headSize = split.headSize,
                     .padded = split.padded};
  const int64_t size = ir::shapeOf(read)[hint.axis];
  if (hint.segments.empty())
    hint.segments = {size};
  if (!addUpTo(hint.segments, size))
    site.fail("the segments {} must be positive and add up to the {} of axis {} of {}",
              toString(split.segments), size, hint.axis, toString(parameter.shape()));
  for (int64_t length : hint.segments)
    if (hint.headSize < 1 || length % hint.headSize != 0)
      site.fail("a length of {} is no whole number of heads of size {}", length, hint.headSize);
  if (hint.padded && hint.headSize > 1)
    site.fail("heads cannot be padded");

  ir::StateOp state = site.graph().symbols.state(read.getState());
  if (const std::optional<ir::SplitHint> known = ir::SplitHint::of(state); known && known != hint)
    site.fail("'{}' is already split in another way", read.getState().str());
  hint.storeIn(state);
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
