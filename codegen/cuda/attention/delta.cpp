#include "codegen/cuda/attention/delta.h"

#include "codegen/cuda/reductions/row.h"

namespace ingot::codegen::cuda {

std::string deltaFunctions(const Kernel& kernel) {
  const Reduction& sum = kernel.reductions.front();
  const Store& store = *llvm::find_if(kernel.stores, [](const Store& each) { return each.value; });
  Source body;
  const Point row = Point(kernel, body).at({"batch", "head", "query"});
  const std::vector<std::string> parts =
      RowPrinter(kernel, SumOrder::fastest, 1, body).sweep(row, sum);
  body.line("return {};", parts.front());
  return fmt::format(R"({0}
constexpr int kDeltaLanes = {1};

__device__ __forceinline__ float partOfDelta({2}, int lane) {{
{3}}}

__device__ inline float* deltaAddress({2}) {{ return &{4}; }}
)",
                     reducerDefinitions(), RowShape::of(kernel, SumOrder::fastest).threads,
                     "const Arguments& a, Index batch, Index head, Index query", body.take(),
                     row.element(store.argument, store.at));
}

} // namespace ingot::codegen::cuda
