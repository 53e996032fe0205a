// Row and column reductions, each with whatever is fused around it.

#include "codegen/cuda/emitters.h"
#include "codegen/cuda/source/strip.h"
#include "codegen/target/cuda.h"

#include <bit>
#include <numeric>

namespace ingot::codegen::cuda {
namespace {

constexpr std::string_view kReductions =
#include "codegen/cuda/reductions.cu.inc"
    ;

/// Blocks count from the end backwards: what the last kernel wrote last is still in the cache.
constexpr std::string_view kBlock = "Index(gridDim.x - 1 - blockIdx.x)";

std::string definitions() { return fmt::format("{}\n{}", Strip::kDefinitions, kReductions); }

/// The name of the reducer's struct in reductions.cu.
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

void hoistAll(const Kernel& kernel, Point& point) {
  for (const Reduction& reduction : kernel.reductions)
    point.hoist(reduction.input);
  for (const Store& store : kernel.stores)
    point.hoist(store.value);
}

/// Thread t of a row takes strips t, t + threads, ..., and adds their elements one after another.
struct RowShape {
  static constexpr int64_t kLongRowThreads = 512;

  static RowShape of(const Kernel& kernel, SumOrder order) {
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
    // Two such blocks share a multiprocessor, so that one loads while the other computes. The
    // stores of a batch may take about a third of a thread's registers.
    constexpr int64_t kBatchBytes = 96;
    int64_t pointBytes = 0;
    for (const Store& store : kernel.pointStores())
      pointBytes += ir::bytesOf(store.element);
    const int64_t wide = std::gcd(length, int64_t{8});
    const int64_t batch = kBatchBytes / (8 * std::max<int64_t>(pointBytes, 2));
    return {.width = wide,
            .threads = threads,
            .batch = std::max<int64_t>(batch, 1),
            .residentBlocks = 2};
  }

  int64_t width;
  int64_t threads;
  /// How many strips a thread has in flight at once. This alone does not affect the order.
  int64_t batch;
  int residentBlocks = 1;
};

class RowEmitter {
public:
  RowEmitter(const Kernel& kernel, SumOrder order)
      : kernel_(kernel), order_(order), length_(kernel.space.back()),
        shape_(RowShape::of(kernel, order)), row_(kernel, s_) {}

  Grid run() {
    const llvm::ArrayRef<int64_t> outer = llvm::ArrayRef(kernel_.space).drop_back();
    const int64_t rows = ir::product(outer);
    const int threads = shape_.threads > kWarp ? shape_.threads : 4 * kWarp;
    const int64_t rowsInBlock = threads / shape_.threads;
    s_.line("const int lane = threadIdx.x % {};", shape_.threads);
    s_.line("const Index slot = {} * {} + threadIdx.x / {};", kBlock, rowsInBlock, shape_.threads);
    // Threads without a row repeat the last one, because shuffles need the whole warp.
    s_.line("const Index row = slot < {0} ? slot : {0} - 1;", rows);
    row_ = row_.at(unflatten(s_, "row", outer));
    // A row's result may overwrite an operand, which all its threads must have read by then.
    hoistAll(kernel_, row_);
    s_.line("__syncwarp();");
    for (const std::vector<Reduction>& sweep : kernel_.sweeps()) {
      reduce(sweep);
      hoistAll(kernel_, row_);
    }
    s_.line("if (slot != row) return;");
    storePoints(kernel_.pointStores());
    if (const std::vector<Store> stores = kernel_.lineStores(); !stores.empty())
      s_.block("if (lane == 0)", [&] { row_.store(stores); });
    return {.definitions = definitions(),
            .body = s_.take(),
            .blocks = llvm::divideCeilSigned(rows, rowsInBlock),
            .threads = threads,
            .residentBlocks = shape_.residentBlocks};
  }

private:
  /// Strips of one thread, the first at `first`; some may lie beyond the row if `isRagged`.
  struct Batch {
    int64_t strips;
    bool isRagged;
    /// All columns of the batch are below this one.
    int64_t end;
  };

  void forBatches(llvm::function_ref<void(Batch)> body) {
    const int64_t step = shape_.threads * shape_.width;
    const int64_t whole = length_ / (step * shape_.batch) * (step * shape_.batch);
    if (whole > 0) {
      s_.line("#pragma unroll 1");
      s_.block(
          fmt::format("for (Index done = 0; done < {}; done += {})", whole, step * shape_.batch),
          [&] {
            s_.line("const Index first = done + lane * {};", shape_.width);
            body({shape_.batch, false, whole});
          });
    }
    if (whole < length_)
      s_.block("", [&] {
        s_.line("const Index first = {} + lane * {};", whole, shape_.width);
        body({llvm::divideCeilSigned(length_ - whole, step), length_ % step != 0, length_});
      });
  }

  /// The loop's counter is `n`.
  void forStrips(Batch batch, llvm::function_ref<void(Strip&)> body) {
    s_.unrolled("n", batch.strips, [&] {
      s_.line("const Index column = first + n * {};", shape_.threads * shape_.width);
      if (batch.isRagged)
        s_.line("if (column >= {}) continue;", length_);
      // Most batches can then leave out a test for padding.
      s_.line("__builtin_assume(column >= 0 && column <= {});", batch.end - shape_.width);
      Strip strip(kernel_, s_, row_, *kernel_.axis, "column", shape_.width);
      body(strip);
    });
  }

  void reduce(llvm::ArrayRef<Reduction> reductions) {
    std::vector<std::string> totals;
    for (const Reduction& reduction : reductions)
      s_.line("{} {} = {};", typeName(reduction.result.getType()).str(),
              totals.emplace_back(s_.fresh("total")), identityOf(reduction));
    auto add = [&](Point& point) {
      for (auto [reduction, total] : llvm::zip(reductions, totals))
        s_.line("{0} = {1}::of({0}, {2});", total, reducerOf(reduction, order_),
                point[reduction.input]);
    };
    forBatches([&](Batch batch) {
      forStrips(batch, [&](Strip& strip) { strip.forEach(inputsOf(reductions), add); });
    });
    for (auto [reduction, total] : llvm::zip(reductions, totals)) {
      s_.line("{0} = combineRow<{1}, {2}>({0});", total, reducerOf(reduction, order_),
              shape_.threads);
      row_.give(reduction.result, total);
    }
  }

  /// A batch's stores come after all its loads: the compiler cannot move a load above a store.
  void storePoints(llvm::ArrayRef<Store> stores) {
    if (stores.empty())
      return;
    forBatches([&](Batch batch) {
      const std::string extent = fmt::format("[{}]", batch.strips);
      const auto packs = llvm::map_to_vector(stores, [&](const Store& store) {
        return declarePack(s_, store.element, shape_.width, extent) + "[n]";
      });
      forStrips(batch, [&](Strip& strip) { strip.fill(packs, valuesOf(stores)); });
      forStrips(batch, [&](Strip& strip) {
        for (auto [store, pack] : llvm::zip(stores, packs))
          strip.write(store, pack);
      });
    });
  }

  const Kernel& kernel_;
  SumOrder order_;
  int64_t length_;
  RowShape shape_;
  Source s_;
  Point row_;
};

/// Share s of a column adds its rows s, s + shares, ...; then the shares add up in order.
int64_t sharesOfColumn(int64_t length) {
  return std::clamp<int64_t>(std::bit_floor<uint64_t>(length / 8), 1, kThreads / kWarp);
}

} // namespace

// Each sweep computes what it needs from the operands again, which by then are in registers or in
// the cache.
Grid emitRowReduction(const Kernel& kernel, SumOrder order) {
  return RowEmitter(kernel, order).run();
}

// A warp takes neighbouring strips of one row at a time.
Grid emitColumnReduction(const Kernel& kernel, SumOrder order) {
  const int64_t axis = *kernel.axis;
  const int64_t last = std::ssize(kernel.space) - 1;
  const int64_t width = stripWidth(kernel);
  const int64_t shares = order == SumOrder::portable ? 1 : sharesOfColumn(kernel.space[axis]);
  const int64_t lanes = kThreads / shares;
  ir::Dims lines = kernel.space;
  lines[axis] = 1;
  const int64_t strips = ir::product(lines) / width;

  Source s;
  s.line("const int share = threadIdx.x / {};", lanes);
  s.line("const Index strip = {0} * {1} + threadIdx.x % {1};", kBlock, lanes);
  const std::vector<std::string> indices = unflatten(s, "strip", lines, width);
  const Point line = Point(kernel, s).at(llvm::ArrayRef(indices).drop_back());
  std::vector<std::string> totals;
  for (const Reduction& reduction : kernel.reductions) {
    totals.push_back(declarePack(s, reduction.result.getType(), width));
    s.unrolled("e", width, [&] { s.line("{}[e] = {};", totals.back(), identityOf(reduction)); });
  }

  auto addRow = [&] {
    const std::vector<Store> stores = kernel.pointStores();
    const auto packs = llvm::map_to_vector(
        stores, [&](const Store& store) { return declarePack(s, store.element, width); });
    llvm::SmallVector<mlir::Value> needed = inputsOf(kernel.reductions);
    needed.append(valuesOf(stores));
    Strip strip(kernel, s, line.at(axis, "row"), last, indices[last], width);
    strip.forEach(needed, [&](Point& point) {
      for (auto [reduction, total] : llvm::zip(kernel.reductions, totals))
        s.line("{0}[e] = {1}::of({0}[e], {2});", total, reducerOf(reduction, order),
               point[reduction.input]);
      for (auto [store, pack] : llvm::zip(stores, packs))
        s.line("{}[e] = {};", pack, point[store.value]);
    });
    for (auto [store, pack] : llvm::zip(stores, packs))
      strip.write(store, pack);
  };
  s.block(fmt::format("if (strip < {})", strips), [&] {
    // Unrolling lets loads overlap, unless there are stores between them.
    s.line("#pragma unroll {}", kernel.pointStores().empty() ? 4 : 1);
    s.block(fmt::format("for (Index row = share; row < {}; row += {})", kernel.space[axis], shares),
            addRow);
  });

  Strip result(kernel, s, line, last, indices[last], width);
  for (auto [reduction, total] : llvm::zip(kernel.reductions, totals)) {
    if (shares > 1)
      s.line("combineShares<{}, {}, {}>({});", reducerOf(reduction, order), shares, lanes, total);
    result.give(reduction.result, total);
  }
  s.line("if (share > 0 || strip >= {}) return;", strips);
  result.store(kernel.lineStores());
  return {.definitions = definitions(),
          .body = s.take(),
          .blocks = llvm::divideCeilSigned(strips, lanes),
          .threads = kThreads};
}

} // namespace ingot::codegen::cuda
