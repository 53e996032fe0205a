#include "codegen/cuda/reductions/reducers.h"

#include "codegen/cuda/source/strip.h"

#include <bit>

namespace ingot::codegen::cuda {
namespace {

constexpr std::string_view kReducers =
#include "codegen/cuda/reductions/reducers.cu.inc"
    ;

} // namespace

std::string reducerDefinitions() { return fmt::format("{}\n{}", Strip::kDefinitions, kReducers); }

std::string_view reducerOf(const Reduction& reduction, SumOrder order) {
  if (order == SumOrder::fastest && reduction.reducer == ir::Reducer::max &&
      reduction.result.getType().isF32())
    return "QuickMax";
  constexpr std::array kNames = {"Sum", "Max", "Min"}; // In the order of ir::Reducer.
  return kNames.at(static_cast<size_t>(reduction.reducer));
}

std::string_view identityOf(const Reduction& reduction) {
  constexpr std::array kReal = {"0.0f", "-__uint_as_float(0x7f800000u)",
                                "__uint_as_float(0x7f800000u)"};
  constexpr std::array kInteger = {"0u", "0x80000000u", "0x7fffffffu"};
  return (reduction.result.getType().isF32() ? kReal : kInteger)
      .at(static_cast<size_t>(reduction.reducer));
}

llvm::SmallVector<mlir::Value> inputsOf(llvm::ArrayRef<Reduction> reductions) {
  return llvm::map_to_vector(reductions, [](const Reduction& each) { return each.input; });
}

int64_t sharesOfColumn(int64_t length) {
  return std::clamp<int64_t>(std::bit_floor<uint64_t>(length / 8), 1, kColumnThreads / kWarp);
}

} // namespace ingot::codegen::cuda
