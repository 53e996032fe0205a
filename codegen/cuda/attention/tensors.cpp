#include "codegen/cuda/attention/tensors.h"

#include "codegen/cuda/source/grid.h"
#include "codegen/cuda/source/printer.h"

#include <fmt/ranges.h>

namespace ingot::codegen::cuda {
namespace {

using mlir::Value;

// The axes of a tensor of heads.
enum : uint8_t { kBatch, kTime, kHead, kSize, kRank };
constexpr size_t kKeptRank = 5;

llvm::SmallVector<std::string, 4> indicesOf(size_t rank) {
  return llvm::map_to_vector<4>(llvm::seq(rank), [](size_t i) { return fmt::format("i{}", i); });
}

std::string parametersOf(size_t rank) {
  return fmt::format("const Arguments& a, Index {}", fmt::join(indicesOf(rank), ", Index "));
}

class TensorPrinter {
public:
  TensorPrinter(const Kernel& kernel, const AttentionTiling& tiling)
      : kernel_(kernel), tiling_(tiling) {}

  void operand(std::string_view name, Value tensor) {
    const Leaf* load = plainLoad(kernel_, kernel_.input(tensor));
    assert(load && "on a GPU, fusion computes nothing inside a contraction's operands");
    Source members;
    describeHeads(members, load->at,
                  ir::elementOf(tensor) == tiling_.element && isChunked(load->argument, load->at));
    address(members, load->argument, load->at);
    type(name, ir::elementOf(tensor), members);
  }

  void headsResult(std::string_view name, Value tensor) {
    const Store* store = kernel_.storeOf(tensor);
    Source members;
    if (store)
      describeHeads(members, store->at, isChunked(store->argument, store->at));
    result(name, tensor, members);
  }

  void plainResult(std::string_view name, Value tensor) {
    Source members;
    result(name, tensor, members);
  }

  /// A forward kernel may store the dropout mask, and a backward kernel may load it.
  void kept(Value tensor) {
    const bool isResult = mlir::isa<ir::AttentionOp>(kernel_.anchor);
    const Store* store = tensor && isResult ? kernel_.storeOf(tensor) : nullptr;
    const Leaf* load = tensor && !isResult ? plainLoad(kernel_, kernel_.input(tensor)) : nullptr;
    Source members;
    members.line("static constexpr bool kStored = {}, kLoaded = {};", store != nullptr,
                 load != nullptr);
    if (store)
      address(members, store->argument, store->at);
    else if (load)
      address(members, load->argument, load->at);
    else
      noAddress(members, kKeptRank);
    type("Kept", mlir::IntegerType::get(kernel_.anchor->getContext(), 32), members);
  }

  void function(std::string_view name, Value tensor) {
    text_ +=
        deviceFunction(kernel_, name, kernel_.input(tensor), ir::shapeOf(tensor).size()) + '\n';
  }

  void perScore(std::string_view name, Value tensor, std::string_view ifAbsent) {
    if (tensor)
      function(name, tensor);
    else
      absent(name, kRank, ifAbsent);
  }

  /// The function for an operand that the op lacks.
  void absent(std::string_view name, size_t rank, std::string_view value) {
    text_ += fmt::format("__device__ inline auto {}({}) {{ return {}; }}\n\n", name,
                         parametersOf(rank), value);
  }

  /// A function that gives values which no index changes; zero if there are none.
  void uniform(std::string_view type, std::string_view name, llvm::ArrayRef<Value> values) {
    Source body;
    Point point(kernel_, body);
    const auto words = llvm::map_to_vector(values, [&](Value word) { return point[word]; });
    body.line("return {{{}}};", fmt::join(words, ", "));
    text_ += fmt::format("__device__ __forceinline__ {} {}(const Arguments& a) {{\n{}}}\n", type,
                         name, body.take());
  }

  std::string take() { return std::move(text_); }

private:
  bool isChunked(unsigned argument, const ir::Layout& at) const {
    const Argument& pointer = kernel_.arguments[argument];
    return accessWidth(pointer, at, kSize) * ir::bytesOf(ir::elementOf(pointer.tensor)) ==
           kVectorBytes;
  }

  void describeHeads(Source& members, const ir::Layout& at, bool chunked) const {
    members.line("static constexpr int kTimes = {}, kSize = {}, kWidth = {};", at.sizes[kTime],
                 at.sizes[kSize], tiling_.widthOf(at.sizes[kSize]));
    members.line("static constexpr long long kTimeStride = {}, kSizeStride = {};",
                 at.strides[kTime], at.strides[kSize]);
    members.line("static constexpr bool kChunked = {};", chunked);
  }

  void address(Source& members, unsigned argument, const ir::Layout& at) const {
    const size_t rank = at.sizes.size();
    members.block(fmt::format("static __device__ Type* address({})", parametersOf(rank)), [&] {
      members.line("return &{};",
                   Point(kernel_, members).at(indicesOf(rank)).element(argument, at));
    });
  }

  static void noAddress(Source& members, size_t rank) {
    members.line("static __device__ Type* address({}) {{ return nullptr; }}", parametersOf(rank));
  }

  void result(std::string_view name, Value tensor, Source& members) {
    const Store* store = kernel_.storeOf(tensor);
    members.line("static constexpr bool kStored = {};", store != nullptr);
    if (store)
      address(members, store->argument, store->at);
    else
      noAddress(members, ir::shapeOf(tensor).size());
    type(name, ir::elementOf(tensor), members);
  }

  void type(std::string_view name, mlir::Type element, Source& members) {
    text_ += fmt::format("struct {} {{\n  using Type = {};\n{}}};\n\n", name,
                         typeName(element).str(), members.take());
  }

  const Kernel& kernel_;
  const AttentionTiling& tiling_;
  std::string text_;
};

} // namespace

std::string attentionTensors(const Kernel& kernel, const AttentionProblem& problem,
                             const AttentionTiling& tiling) {
  TensorPrinter print(kernel, tiling);
  print.operand("Q", problem.q);
  print.operand("K", problem.k);
  print.operand("V", problem.v);
  if (auto forward = mlir::dyn_cast<ir::AttentionOp>(kernel.anchor)) {
    print.headsResult("Out", forward.getOut());
    print.plainResult("Lse", forward.getLse());
    print.plainResult("Maximum", forward.getMaximum());
  } else {
    auto gradient = mlir::cast<ir::AttentionGradOp>(kernel.anchor);
    print.operand("DOut", gradient.getDOut());
    print.function("lseAt", gradient.getLse());
    print.function("maximumAt", gradient.getMaximum());
    print.function("deltaAt", gradient.getDelta());
    print.headsResult("DQ", gradient.getDQ());
    print.headsResult("DK", gradient.getDK());
    print.headsResult("DV", gradient.getDV());
    print.plainResult("DBias", gradient.getDBias());
  }
  print.kept(problem.kept);
  print.perScore("biasAt", problem.bias, "0.0f");
  print.perScore("maskAt", problem.mask, "true");
  if (problem.past)
    print.function("pastAt", problem.past);
  else
    print.absent("pastAt", 1, "0");
  print.uniform("Words", "randomKey", kernel.randomKey);
  const Value firstHead = kernel.input(problem.firstHead);
  print.uniform("unsigned", "firstHead", llvm::ArrayRef(&firstHead, firstHead ? 1 : 0));
  return print.take();
}

} // namespace ingot::codegen::cuda
