// Kernels in which each point stands alone: plain loops, transposing loops and gathers.

#include "codegen/cuda/emitters.h"
#include "codegen/cuda/source/strip.h"
#include "codegen/target/cuda.h"

namespace ingot::codegen::cuda {
namespace {

/// Gives each thread one strip. `prepare` may give the strip values, knowing its indices.
Grid emitStrips(const Kernel& kernel,
                llvm::function_ref<void(Source&, Strip&, llvm::ArrayRef<std::string>)> prepare) {
  const int64_t width = stripWidth(kernel);
  const int64_t strips = ir::product(kernel.space) / width;
  const int threads = std::min<int64_t>(kThreads, llvm::alignTo(strips, kWarp));
  Source s;
  s.line("const Index strip = Index(blockIdx.x) * {} + threadIdx.x;", threads);
  if (strips % threads != 0)
    s.line("if (strip >= {}) return;", strips);
  const std::vector<std::string> indices = unflatten(s, "strip", kernel.space, width);
  const Point line = Point(kernel, s).at(llvm::ArrayRef(indices).drop_back());
  Strip strip(kernel, s, line, std::ssize(indices) - 1, indices.back(), width);
  if (prepare)
    prepare(s, strip, indices);
  strip.store(kernel.stores);
  return {.definitions = std::string(Strip::kDefinitions),
          .body = s.take(),
          .blocks = llvm::divideCeilSigned(strips, threads),
          .threads = threads};
}

/// Loads that are contiguous along `axis`, while the stores are along the last axis.
struct Transposition {
  int64_t axis = 0;
  llvm::SmallVector<mlir::BlockArgument> loads;
};

Transposition findTransposition(const Kernel& kernel) {
  // A thinner tile would leave most threads idle, and the cache absorbs such strides anyway.
  constexpr int64_t kShortestSide = 16;
  // As many tiles as static shared memory holds with room to spare.
  constexpr size_t kMostTiles = 8;
  Transposition found;
  if (kernel.space.back() < kShortestSide)
    return found;
  for (auto [leaf, value] : llvm::zip(kernel.leaves, kernel.body->getArguments())) {
    const int64_t axis = llvm::find(leaf.at.strides, 1) - leaf.at.strides.begin();
    if (leaf.kind == Leaf::Kind::load && leaf.at.strides.back() > 1 &&
        axis < std::ssize(kernel.space) && kernel.space[axis] >= kShortestSide &&
        (found.loads.empty() || axis == found.axis) && found.loads.size() < kMostTiles) {
      found.axis = axis;
      found.loads.push_back(value);
    }
  }
  return found;
}

/// A block reads a square tile of each such load into shared memory along one axis, and then
/// computes along the other.
Grid emitTiles(const Kernel& kernel, const Transposition& transposition) {
  const int64_t across = transposition.axis;
  const int64_t last = std::ssize(kernel.space) - 1;
  ir::Dims tiles = kernel.space;
  for (int64_t axis : {across, last})
    tiles[axis] = llvm::divideCeil(tiles[axis], kWarp);

  Source s;
  const std::vector<std::string> tile = unflatten(s, "Index(blockIdx.x)", tiles);
  s.line("const int lane = threadIdx.x % {};", kWarp);
  auto sweep = [&](int64_t laneAxis, int64_t lineAxis, llvm::function_ref<void(Point)> body) {
    s.unrolled("pass", kWarp * kWarp / kThreads, [&] {
      s.line("const int line = pass * {} + threadIdx.x / {};", kThreads / kWarp, kWarp);
      s.line("const Index x = {} * {} + lane;", tile[laneAxis], kWarp);
      s.line("const Index y = {} * {} + line;", tile[lineAxis], kWarp);
      s.block(fmt::format("if (x < {} && y < {})", kernel.space[laneAxis], kernel.space[lineAxis]),
              [&] { body(Point(kernel, s).at(tile).at(laneAxis, "x").at(lineAxis, "y")); });
    });
  };
  // Each line of a tile is padded by one bank, which avoids bank conflicts.
  for (auto [i, load] : llvm::enumerate(transposition.loads))
    s.line("__shared__ {} tile{}[{}][{}];", typeName(load.getType()).str(), i, kWarp,
           kWarp + 4 / ir::bytesOf(load.getType()));
  sweep(across, last, [&](Point point) {
    for (auto [i, load] : llvm::enumerate(transposition.loads))
      s.line("tile{}[line][lane] = {};", i, point[load]);
  });
  s.line("__syncthreads();");
  sweep(last, across, [&](Point point) {
    for (auto [i, load] : llvm::enumerate(transposition.loads))
      point.give(load, fmt::format("tile{}[lane][line]", i));
    point.store(kernel.stores);
  });
  return {.body = s.take(), .blocks = ir::product(tiles), .threads = kThreads};
}

/// The bytes of a strip in `emitByteTiles`.
constexpr int kByteStrip = 8;

bool suitsByteTiles(const Kernel& kernel, int64_t across) {
  return kernel.stores.size() == 1 && ir::isFp8(kernel.stores.front().element) &&
         kernel.space[across] % kByteStrip == 0 && kernel.space.back() % kByteStrip == 0;
}

/// A transposed fp8 copy, for which `emitTiles` would move one byte in an access. A block computes
/// a square tile in strips along `across`, and stores it in strips along the last axis.
Grid emitByteTiles(const Kernel& kernel, int64_t across) {
  constexpr int kSide = 128;
  constexpr int kStrips = kSide / kByteStrip;
  const Store& store = kernel.stores.front();
  const int64_t last = std::ssize(kernel.space) - 1;
  ir::Dims tiles = kernel.space;
  for (int64_t axis : {across, last})
    tiles[axis] = llvm::divideCeil(tiles[axis], kSide);

  Source s;
  const std::vector<std::string> tile = unflatten(s, "Index(blockIdx.x)", tiles);
  s.line("const int first = threadIdx.x % {} * {};", kStrips, kByteStrip);
  auto sweep = [&](int64_t stripAxis, int64_t lineAxis, llvm::function_ref<void(Strip)> body) {
    s.unrolled("pass", kSide * kStrips / kThreads, [&] {
      s.line("const int line = pass * {} + threadIdx.x / {};", kThreads / kStrips, kStrips);
      s.line("const Index x = {} * {} + first;", tile[stripAxis], kSide);
      s.line("const Index y = {} * {} + line;", tile[lineAxis], kSide);
      const Point line = Point(kernel, s).at(tile).at(stripAxis, "").at(lineAxis, "y");
      s.block(fmt::format("if (x < {} && y < {})", kernel.space[stripAxis], kernel.space[lineAxis]),
              [&] { body(Strip(kernel, s, line, stripAxis, "x", kByteStrip)); });
    });
  };
  // Each group of lines that one thread gathers from starts a strip later, in other banks.
  s.line("__shared__ __align__({}) {} tile[{}];", kByteStrip, typeName(store.element).str(),
         kSide * (kSide + 1));
  sweep(across, last, [&](Strip strip) {
    s.line("store<{0}>(&tile[line * {1} + line / {0} * {0} + first], {2});", kByteStrip, kSide,
           strip[store.value]);
  });
  s.line("__syncthreads();");
  sweep(last, across, [&](Strip strip) {
    const std::string pack = declarePack(s, store.element, kByteStrip);
    s.unrolled("e", kByteStrip,
               [&] { s.line("{}[e] = tile[(first + e) * {} + first + line];", pack, kSide); });
    strip.write(store, pack);
  });
  return {.definitions = std::string(Strip::kDefinitions),
          .body = s.take(),
          .blocks = ir::product(tiles),
          .threads = kThreads};
}

} // namespace

Grid emitLoop(const Kernel& kernel) {
  const Transposition transposition = findTransposition(kernel);
  if (transposition.loads.empty())
    return emitStrips(kernel, {});
  return suitsByteTiles(kernel, transposition.axis) ? emitByteTiles(kernel, transposition.axis)
                                                    : emitTiles(kernel, transposition);
}

Grid emitGather(const Kernel& kernel) {
  auto gather = mlir::cast<ir::GatherOp>(kernel.anchor);
  return emitStrips(kernel, [&](Source& s, Strip& strip, llvm::ArrayRef<std::string> indices) {
    s.line("const Index picked = min(max(int({}), 0), {});",
           Point(kernel, s).at(0, indices[0])[kernel.input(gather.getIndices())],
           std::min<int64_t>(ir::shapeOf(gather.getTable())[0] - 1, INT32_MAX));
    Strip table(kernel, s, Point(kernel, s).at(0, "picked"), 1, indices[1], stripWidth(kernel));
    strip.give(kernel.anchorResult, table[kernel.input(gather.getTable())]);
  });
}

} // namespace ingot::codegen::cuda
