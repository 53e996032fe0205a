#include "codegen/cpu/streaming.h"

#include "codegen/backend/addresses.h"

namespace ingot::codegen::cpu {
namespace {

/// The associativity of L1: all streams may compete for one set.
constexpr size_t kMostCachedStreams = 8;

/// The arena starts on a cache line, and a loop's rows follow each other without padding.
bool vectorsAreLines(const Kernel& kernel, const Store& store, int64_t lanes) {
  const Argument& argument = kernel.arguments[store.argument];
  const int64_t first =
      (offsetOf(argument.tensor) / ir::bytesOf(store.element)) + argument.offset + store.at.offset;
  const auto isWhole = [&](int64_t elements) { return elements % lanes == 0; };
  return lanes * ir::bytesOf(store.element) == kCacheLine && store.at.strides.back() == 1 &&
         isWhole(first) && isWhole(kernel.space.back()) &&
         isWhole(ir::countOf(ir::storageOf(argument.tensor).buffer)) &&
         llvm::all_of(llvm::ArrayRef(store.at.strides).drop_back(), isWhole);
}

} // namespace

bool streamsResults(const Kernel& kernel, const Target& target) {
  const int64_t lines = std::ssize(kernel.stores) * ir::product(kernel.space) / target.lanes;
  return kernel.kind == ir::FusionKind::loop && kernel.stores.size() > kMostCachedStreams &&
         lines * kCacheLine > target.cacheBytes &&
         llvm::all_of(kernel.stores, [&](const Store& store) {
           return vectorsAreLines(kernel, store, target.lanes);
         });
}

} // namespace ingot::codegen::cpu
