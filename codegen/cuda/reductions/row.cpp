#include "codegen/cuda/reductions/row.h"

#include <bit>
#include <numeric>

namespace ingot::codegen::cuda {

RowShape RowShape::of(const Kernel& kernel, SumOrder order) {
  const int64_t length = kernel.space.back();
  if (order == SumOrder::portable)
    return {.width = 1, .threads = kRowSums, .batch = 16};
  // Four elements are one access in f32 as in 16 bits, so the types need not enter the order.
  const int64_t width = std::gcd(length, int64_t{4});
  const auto strips = static_cast<int64_t>(std::bit_ceil<uint64_t>(length / width));
  // Up to 8 strips a thread are one batch, which stays in registers from sweep to sweep.
  const int64_t threads =
      std::clamp<int64_t>(strips / 8, std::min<int64_t>(strips, kWarp), kLongRowThreads);
  if (threads < kLongRowThreads)
    return {.width = width, .threads = threads, .batch = 8};
  // The stores of a batch may take about a third of a thread's registers.
  constexpr int64_t kBatchBytes = 96;
  int64_t pointBytes = 0;
  for (const Store& store : kernel.pointStores())
    pointBytes += ir::bytesOf(store.element);
  const int64_t wide = std::gcd(length, int64_t{8});
  const int64_t batch = kBatchBytes / (8 * std::max<int64_t>(pointBytes, 2));
  return {.width = wide, .threads = threads, .batch = std::max<int64_t>(batch, 1)};
}

void RowPrinter::reduce(Point& row) {
  // A row's result may overwrite an operand, which all its threads must have read by then.
  hoistAll(row);
  s_.line("__syncwarp();");
  for (const std::vector<Reduction>& reductions : kernel_.sweeps()) {
    const std::vector<std::string> totals = sweep(row, reductions);
    for (auto [reduction, total] : llvm::zip(reductions, totals)) {
      if (kernel_.crossesRows(reduction.result))
        continue;
      s_.line("{0} = combineRow<{1}, {2}, {3}>({0});", total, reducerOf(reduction, order_),
              shape_.threads, teams_);
      row.give(reduction.result, total);
    }
    hoistAll(row);
  }
}

// A batch's stores come after all its loads: the compiler cannot move a load above a store.
void RowPrinter::store(Point& row) {
  if (const std::vector<Store> stores = kernel_.pointStores(); !stores.empty())
    forBatches([&](Batch batch) {
      const std::string extent = fmt::format("[{}]", batch.strips);
      const auto packs = llvm::map_to_vector(stores, [&](const Store& store) {
        return declarePack(s_, store.element, shape_.width, extent) + "[n]";
      });
      forStrips(row, batch, [&](Strip& strip) {
        if (supply)
          supply(strip);
        strip.fill(packs, valuesOf(stores));
      });
      forStrips(row, batch, [&](Strip& strip) {
        for (auto [store, pack] : llvm::zip(stores, packs))
          strip.write(store, pack);
      });
    });
  if (const std::vector<Store> stores = kernel_.lineStores(); !stores.empty())
    s_.block("if (lane == 0)", [&] { row.store(stores); });
}

void RowPrinter::forEachStrip(const Point& row, llvm::function_ref<void(Strip&)> body) {
  forBatches([&](Batch batch) { forStrips(row, batch, body); });
}

void RowPrinter::forBatches(llvm::function_ref<void(Batch)> body) {
  const int64_t length = kernel_.space.back();
  const int64_t step = shape_.threads * shape_.width;
  const int64_t whole = length / (step * shape_.batch) * (step * shape_.batch);
  if (whole > 0) {
    s_.line("#pragma unroll 1");
    s_.block(fmt::format("for (Index done = 0; done < {}; done += {})", whole, step * shape_.batch),
             [&] {
               s_.line("const Index first = done + lane * {};", shape_.width);
               body({shape_.batch, false, whole});
             });
  }
  if (whole < length)
    s_.block("", [&] {
      s_.line("const Index first = {} + lane * {};", whole, shape_.width);
      body({llvm::divideCeilSigned(length - whole, step), length % step != 0, length});
    });
}

void RowPrinter::forStrips(const Point& row, Batch batch, llvm::function_ref<void(Strip&)> body) {
  s_.unrolled("n", batch.strips, [&] {
    s_.line("const Index column = first + n * {};", shape_.threads * shape_.width);
    if (batch.isRagged)
      s_.line("if (column >= {}) continue;", kernel_.space.back());
    // Most batches can then leave out a test for padding.
    s_.line("__builtin_assume(column >= 0 && column <= {});", batch.end - shape_.width);
    Strip strip(kernel_, s_, row, *kernel_.axis, "column", shape_.width);
    body(strip);
  });
}

void RowPrinter::hoistAll(Point& row) const {
  for (const Reduction& reduction : kernel_.reductions)
    row.hoist(reduction.input);
  for (const Store& store : kernel_.stores)
    row.hoist(store.value);
}

std::vector<std::string> RowPrinter::sweep(const Point& row, llvm::ArrayRef<Reduction> reductions) {
  std::vector<std::string> totals;
  for (const Reduction& reduction : reductions) {
    if (kernel_.crossesRows(reduction.result))
      totals.push_back(columnTotals.at(reduction.result) + "[n][e]");
    else
      s_.line("{} {} = {};", typeName(reduction.result.getType()).str(),
              totals.emplace_back(s_.fresh("total")), identityOf(reduction));
  }
  forEachStrip(row, [&](Strip& strip) {
    if (supply)
      supply(strip);
    strip.forEach(inputsOf(reductions), [&](Point& point) {
      for (auto [reduction, total] : llvm::zip(reductions, totals))
        s_.line("{0} = {1}::of({0}, {2});", total, reducerOf(reduction, order_),
                point[reduction.input]);
    });
  });
  return totals;
}

} // namespace ingot::codegen::cuda
