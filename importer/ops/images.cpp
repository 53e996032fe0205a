#include "importer/ops/images.h"

namespace ingot::importer {

Tensor channelsLast(const Value& x, int axes) {
  Shape shape = x.shape();
  if (x.rank() == axes + 1)
    shape.insert(shape.begin(), 1);
  return x.reshaped(shape).moved(1, -1).whole();
}

Value channelsFirst(const Call& call, const Tensor& y, size_t result) {
  const Value moved = Value(y).moved(-1, 1);
  return moved.rank() == std::ssize(call.shape(result))
             ? moved
             : moved.reshaped({moved.shape().begin() + 1, moved.shape().end()});
}

Spatial spatialOf(std::vector<int64_t> numbers, int axes) {
  if (numbers.size() == 1)
    numbers.resize(axes, numbers.front());
  if (std::ssize(numbers) != axes || axes < 1)
    fail("{} numbers were given for {} spatial axes", numbers.size(), axes);
  Spatial spatial(0);
  spatial.list = std::move(numbers);
  return spatial;
}

Spatial resultSize(const Call& call, int axes) {
  const Shape& shape = call.shape();
  return spatialOf({shape.end() - std::min<int64_t>(axes, std::ssize(shape)), shape.end()}, axes);
}

} // namespace ingot::importer
