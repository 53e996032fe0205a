#include "frontend/graph/op_site.h"

#include <ingot/functional/scope_of.h>

namespace ingot {

Scope scopeOf(const Tensor& x, Here here) {
  x.shape(here); // Refuses an empty tensor.
  return detail::Access::scope(detail::Access::node(x)->scope);
}

} // namespace ingot
