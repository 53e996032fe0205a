// Each kernel is a listing, which sees its tensors as lines. This file prints what a listing is
// told: constants, a function for each operand, and `finish`, which takes an element of the op's
// result through all that is fused behind it.

#include "codegen/cuda/along/along.h"

#include "codegen/cuda/source/strip.h"
#include "codegen/target/cuda.h"
#include "ir/along.h"

#include <bit>

namespace ingot::codegen::cuda {
namespace {

constexpr std::string_view kScatter =
#include "codegen/cuda/along/scatter.cu.inc"
    ;
constexpr std::string_view kCumulate =
#include "codegen/cuda/along/cumulate.cu.inc"
    ;
constexpr std::string_view kArgsort =
#include "codegen/cuda/along/argsort.cu.inc"
    ;

constexpr int64_t kBlock = 256;

/// Lines are numbered in the row-major order of the other axes.
class Lines {
public:
  Lines(const Kernel& kernel, int64_t axis)
      : length(kernel.space[axis]), count(ir::product(kernel.space) / length),
        inner(ir::product(llvm::ArrayRef(kernel.space).drop_front(axis + 1))), kernel_(kernel),
        axis_(axis) {
    text_ = fmt::format("using Element = {};\n", typeName(kernel.anchorResult.getType()).str());
    constant("kLength", length);
    constant("kLines", count);
    define("void finish", ", Element result", [&](Source& /*s*/, Point& point) {
      point.give(kernel.anchorResult, "result");
      point.store(kernel.stores);
    });
  }

  void constant(std::string_view name, int64_t value) {
    text_ += fmt::format("constexpr {} {} = {};\n", value > INT32_MAX ? "long long" : "int", name,
                         value);
  }

  /// `name(a, line, i)`
  void operand(std::string_view name, mlir::Value tensor) {
    const mlir::Value value = kernel_.input(tensor);
    define(fmt::format("{} {}", typeName(value.getType()).str(), name), "",
           [&](Source& s, Point& point) { s.line("return {};", point[value]); });
  }

  /// `combine(before, next)`
  void combiner(ir::Combiner combiner) {
    const char order = combiner == ir::Combiner::max ? '>' : '<';
    std::string expression = kernel_.anchorResult.getType().isF32()
                                 ? fmt::format("a {} b || isnan(a) ? a : b", order)
                                 : fmt::format("int(a) {} int(b) ? a : b", order);
    if (combiner == ir::Combiner::sum || combiner == ir::Combiner::product)
      expression = combiner == ir::Combiner::sum ? "a + b" : "a * b";
    text_ +=
        fmt::format("__device__ inline Element combine(Element a, Element b) {{ return {}; }}\n",
                    combiner == ir::Combiner::replace ? "b" : expression);
  }

  Grid grid(std::string_view listing, std::string_view body, int64_t blocks,
            int64_t threads) const {
    return {.definitions = fmt::format("{}\n{}", text_, listing),
            .body = fmt::format("  {}\n", body),
            .blocks = blocks,
            .threads = static_cast<int>(threads)};
  }

  int64_t length;
  int64_t count;
  /// How many neighbouring lines lie side by side in memory.
  int64_t inner;

private:
  void define(std::string_view head, std::string_view parameters,
              llvm::function_ref<void(Source&, Point&)> body) {
    ir::Dims others = kernel_.space;
    others[axis_] = 1;
    Source s;
    Point point = Point(kernel_, s).at(unflatten(s, "line", others)).at(axis_, "i");
    body(s, point);
    text_ += fmt::format(
        "__device__ __forceinline__ {}(const Arguments& a, Index line, Index i{}) {{\n{}}}\n", head,
        parameters, s.take());
  }

  const Kernel& kernel_;
  int64_t axis_;
  std::string text_;
};

int64_t powerOfTwoFor(int64_t count) { return std::bit_ceil(static_cast<uint64_t>(count)); }

} // namespace

Grid emitGatherAlong(const Kernel& kernel) {
  const ir::Lookup op(kernel.anchor);
  const int64_t elements = ir::product(kernel.space);
  Source s;
  s.line("const Index element = Index(blockIdx.x) * {} + threadIdx.x;", kBlock);
  s.line("if (element >= {}) return;", elements);
  const std::vector<std::string> indices = unflatten(s, "element", kernel.space);
  s.line("{} result = 0;", typeName(kernel.anchorResult.getType()).str());
  if (op.findsGreatest)
    s.line("float greatest = 0;");
  s.block(fmt::format("for (int run = 0; run < {}; ++run)", op.taps), [&] {
    s.line("const Index tap = {} * {} + run;", indices[op.axis], op.taps);
    Point tap = Point(kernel, s).at(indices).at(op.axis, "tap");
    s.line("const Index picked = min(max(int({}), 0), {});", tap[kernel.input(op.indices)],
           ir::shapeOf(op.table)[op.axis] - 1);
    const std::string x =
        Point(kernel, s).at(indices).at(op.axis, "picked")[kernel.input(op.table)];
    if (op.weights)
      s.line("result += {0} == 0 ? 0.0f : {1} * {0};", tap[kernel.input(op.weights)], x);
    else if (op.findsGreatest)
      s.line(
          "if (run == 0 || !({0} <= greatest || isnan(greatest))) greatest = {0}, result = picked;",
          x);
    else
      s.line("result = {};", x);
  });
  Point point = Point(kernel, s).at(indices);
  point.give(kernel.anchorResult, "result");
  point.store(kernel.stores);
  return {.body = s.take(), .blocks = llvm::divideCeilSigned(elements, kBlock), .threads = kBlock};
}

Grid emitScatterAlong(const Kernel& kernel) {
  auto op = mlir::cast<ir::ScatterAlongOp>(kernel.anchor);
  Lines lines(kernel, op.getAxis());
  const bool sideBySide = lines.inner >= kWarp / 4;
  const int64_t held = std::min<int64_t>(lines.length, sideBySide ? 128 : 1024);
  const int64_t pieces = llvm::divideCeil(lines.length, held);
  lines.constant("kUpdates", ir::shapeOf(op.getIndices())[op.getAxis()]);
  lines.constant("kHeld", held);
  lines.constant("kPieces", pieces);
  lines.operand("baseAt", op.getBase());
  lines.operand("indexAt", op.getIndices());
  lines.operand("updateAt", op.getUpdates());
  lines.combiner(op.getCombiner());
  return lines.grid(kScatter,
                    sideBySide ? "scatterSideBySide<kHeld>(a);" : "scatterLine<kHeld>(a);",
                    pieces * llvm::divideCeil(lines.count, sideBySide ? kWarp : 1), kWarp);
}

Grid emitCumulate(const Kernel& kernel) {
  constexpr int64_t kShortestPart = 8;
  constexpr int64_t kEnoughThreads = 1 << 16;
  auto op = mlir::cast<ir::CumulateOp>(kernel.anchor);
  Lines lines(kernel, op.getAxis());
  int64_t parts = std::min(powerOfTwoFor(llvm::divideCeil(lines.length, kShortestPart)), kBlock);
  // Lines that lie side by side are read best by a thread each.
  while (lines.inner > 1 && parts > 1 && lines.count * parts > kEnoughThreads)
    parts /= 2;
  lines.constant("kThreads", kBlock);
  lines.constant("kParts", parts);
  lines.constant("kSideBySide", lines.inner > 1);
  lines.constant("kReverse", op.getReverse());
  lines.constant("kDecays", op.getDecay() != nullptr);
  lines.operand("termAt", op.getX());
  lines.operand("decayAt", op.getDecay() ? mlir::Value(op.getDecay()) : mlir::Value(op.getX()));
  lines.combiner(op.getCombiner());
  return lines.grid(kCumulate, "cumulate(a);", llvm::divideCeil(lines.count, kBlock / parts),
                    kBlock);
}

Grid emitArgsort(const Kernel& kernel) {
  // Keys of 8 bytes, in static shared memory.
  constexpr int64_t kMostKeys = 4096;
  auto op = mlir::cast<ir::ArgsortOp>(kernel.anchor);
  Lines lines(kernel, std::ssize(kernel.space) - 1);
  const int64_t elements = ir::shapeOf(op.getX()).back();
  const int64_t capacity = std::min(
      {powerOfTwoFor(elements), std::max(powerOfTwoFor(2 * lines.length), 2 * kBlock), kMostKeys});
  const int64_t ranks = elements <= capacity ? lines.length : std::min(lines.length, capacity / 2);
  const int64_t threads = std::clamp<int64_t>(capacity / 2, kWarp, kBlock);
  lines.constant("kThreads", threads);
  lines.constant("kElements", elements);
  lines.constant("kPositionBits", llvm::alignTo(llvm::Log2_64_Ceil(elements), 4));
  lines.constant("kCapacity", capacity);
  lines.constant("kRanks", ranks);
  lines.constant("kDescending", op.getDescending());
  lines.operand("elementAt", op.getX());
  return lines.grid(kArgsort, "argsort(a);", lines.count * llvm::divideCeil(lines.length, ranks),
                    threads);
}

} // namespace ingot::codegen::cuda
