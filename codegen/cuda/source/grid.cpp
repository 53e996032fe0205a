#include "codegen/cuda/source/grid.h"

#include "codegen/backend/addresses.h"
#include "codegen/cuda/source/printer.h"
#include "codegen/target/cuda.h"

#include <numeric>

namespace ingot::codegen::cuda {
namespace {

constexpr std::string_view kPrelude =
#include "codegen/cuda/source/prelude.cu.inc"
    ;

/// Leaves room for the threads and tiles that stand beyond the last element.
constexpr int64_t kLastNarrowPosition = INT32_MAX - (1 << 20);

bool needsWideIndices(const Kernel& kernel) {
  auto reachesFar = [](const auto& access) { return access.at.last() > kLastNarrowPosition; };
  return ir::product(kernel.space) > kLastNarrowPosition ||
         llvm::any_of(kernel.leaves, reachesFar) || llvm::any_of(kernel.stores, reachesFar);
}

} // namespace

std::string sourceOf(const Kernel& kernel, const Grid& grid, llvm::StringRef name, int64_t calls) {
  Source fields;
  for (auto [i, argument] : llvm::enumerate(kernel.arguments))
    fields.line("{}* x{}; // {}", typeName(ir::elementOf(argument.tensor)).str(), i,
                ir::describe(ir::shapeOf(argument.tensor)));
  return fmt::format(R"({prelude}
using Index = {index};
struct Arguments {{
{fields}}};
struct Calls {{
  Arguments of[{calls}];
}};

{definitions}
extern "C" __global__ void __launch_bounds__({threads}, {resident}) {name}(const __grid_constant__ Calls calls) {{
  const Arguments a = calls.of[{call}];
{body}}}
)",
                     fmt::arg("prelude", kPrelude),
                     fmt::arg("index", needsWideIndices(kernel) ? "long long" : "int"),
                     fmt::arg("fields", fields.take()), fmt::arg("calls", calls),
                     fmt::arg("definitions", grid.definitions), fmt::arg("threads", grid.threads),
                     fmt::arg("resident", grid.residentBlocks), fmt::arg("name", name.str()),
                     fmt::arg("call", calls == 1 ? "0" : "blockIdx.y"),
                     fmt::arg("body", grid.body));
}

// The arena starts on a multiple of kVectorBytes.
int64_t alignmentOf(const Argument& argument) {
  const int64_t skipped = argument.offset * ir::bytesOf(ir::elementOf(argument.tensor));
  return std::gcd(kVectorBytes, offsetOf(argument.tensor) + skipped);
}

int64_t accessWidth(const Argument& argument, const ir::Layout& at, int64_t axis) {
  if (at.strides[axis] != 1)
    return 1;
  int64_t width = alignmentOf(argument) / ir::bytesOf(ir::elementOf(argument.tensor));
  width = std::gcd(width, at.offset);
  for (int64_t other = 0; other < std::ssize(at.strides); ++other)
    width = std::gcd(width, other == axis ? at.sizes[axis] : at.strides[other]);
  return width;
}

} // namespace ingot::codegen::cuda
