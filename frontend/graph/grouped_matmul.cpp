#include "frontend/graph/op_site.h"
#include "ir/grouped.h"

#include <ingot/checks.h>
#include <ingot/functional/cumulative.h>
#include <ingot/grouped_matmul.h>

namespace ingot {

Tensor groupedMatmul(const Tensor& rows, const Tensor& matrices, const Tensor& ends, Here here) {
  const CallSite call(here);
  detail::OpSite site(here, {rows, matrices, ends});
  const mlir::Value lhs = site.use(rows, "the rows of groupedMatmul", {f32});
  const mlir::Value rhs = site.use(matrices, "the matrices of groupedMatmul", {f32});
  site.use(ends, "the ends of the groups", {i32});
  if (rows.rank() != 2 || matrices.rank() != 3 || rows.size(1) != matrices.size(1) ||
      ends.shape() != Shape{matrices.size(0)} || rows.size(0) > INT32_MAX)
    site.fail("groupedMatmul needs [R,K], [G,K,N] and [G], not {}, {} and {}",
              toString(rows.shape()), toString(matrices.shape()), toString(ends.shape()));
  if (site.graph().expertTrace)
    site.fail("an expert cannot hold a grouped product");
  const int64_t count = rows.size(0);
  site.checkShape({count, matrices.size(2)});

  // The kernels trust the ends, and run before a failed check is reported.
  const Tensor safe = cummax(minimum(maximum(ends, 0), count)).values;
  const std::string fault = fmt::format("the ends of groups must ascend within [0, {}]", count);
  const ir::Grouped product = {.groups = site.use(checked(safe, safe == ends, fault)),
                               .isSorted = true,
                               .rows = count,
                               .count = matrices.size(0),
                               .filled = count};
  return site.finish(product.matmul(site.builder(), lhs, rhs));
}

} // namespace ingot
