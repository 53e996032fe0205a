#include "codegen/cuda/attention/mask_bounds.h"

#include "codegen/cuda/source/printer.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

namespace ingot::codegen::cuda {
namespace {

namespace arith = mlir::arith;
using mlir::Value;

// The axes of a mask.
enum : uint8_t { kBatch, kHead, kQuery, kKey };

class BoundsPrinter {
public:
  explicit BoundsPrinter(const Kernel& kernel) : kernel_(kernel) {}

  std::string print(Value mask) {
    const std::string result = mask ? mayHold(mask) : "true";
    s_.line("return {};", result);
    return s_.take();
  }

private:
  bool dependsOn(Value value, int axis) const {
    return llvm::any_of(kernel_.leavesBehind(value), [&](mlir::BlockArgument leaf) {
      return kernel_.leafOf(leaf).at.strides[axis] != 0;
    });
  }

  bool isOneSided(Value value) const {
    return !dependsOn(value, kHead) && !(dependsOn(value, kQuery) && dependsOn(value, kKey));
  }

  std::string mayHold(Value condition) {
    return named(condition, "bool", [&]() -> std::string {
      mlir::Operation* op = condition.getDefiningOp();
      if (isOneSided(condition))
        return rangeOfSide(condition) + ".most != 0";
      if (mlir::isa_and_nonnull<arith::AndIOp, arith::OrIOp>(op)) {
        const std::string left = mayHold(op->getOperand(0));
        const std::string right = mayHold(op->getOperand(1));
        return fmt::format("{} {} {}", left, mlir::isa<arith::AndIOp>(op) ? "&&" : "||", right);
      }
      auto compare = mlir::dyn_cast_or_null<arith::CmpIOp>(op);
      return compare && compare.getLhs().getType().isInteger(32) ? mayCompare(compare) : "true";
    });
  }

  std::string mayCompare(arith::CmpIOp compare) {
    const std::string a = rangeOf(compare.getLhs());
    const std::string b = rangeOf(compare.getRhs());
    switch (compare.getPredicate()) {
    case arith::CmpIPredicate::eq:
      return fmt::format("{0}.least <= {1}.most && {1}.least <= {0}.most", a, b);
    case arith::CmpIPredicate::slt:
      return fmt::format("{}.least < {}.most", a, b);
    case arith::CmpIPredicate::sle:
      return fmt::format("{}.least <= {}.most", a, b);
    case arith::CmpIPredicate::sgt:
      return fmt::format("{}.most > {}.least", a, b);
    case arith::CmpIPredicate::sge:
      return fmt::format("{}.most >= {}.least", a, b);
    default:
      return "true";
    }
  }

  std::string rangeOf(Value number) {
    return named(number, "Range", [&]() -> std::string {
      mlir::Operation* op = number.getDefiningOp();
      if (isOneSided(number))
        return rangeOfSide(number);
      if (!mlir::isa_and_nonnull<arith::AddIOp, arith::SubIOp>(op))
        return "{}";
      const std::string left = rangeOf(op->getOperand(0));
      const std::string right = rangeOf(op->getOperand(1));
      return fmt::format("{} {} {}", left, mlir::isa<arith::AddIOp>(op) ? '+' : '-', right);
    });
  }

  std::string rangeOfSide(Value value) {
    const bool overKeys = dependsOn(value, kKey);
    const std::string function = s_.fresh("at");
    s_.lambda(function, "Index i", [&] {
      Point point = Point(kernel_, s_).at(kBatch, "Index(corner.batch)");
      s_.line("return int({});", point.at(overKeys ? kKey : kQuery, "i")[value]);
    });
    return fmt::format("{}(corner, {})", overKeys ? "rangeOverKeys" : "rangeOverQueries", function);
  }

  /// The variable for what is known of a value in the tile, which is printed only once.
  std::string named(Value value, std::string_view type, llvm::function_ref<std::string()> bound) {
    if (!names_.contains(value)) {
      const std::string expression = bound();
      names_[value] = s_.fresh("bound");
      s_.line("const {} {} = {};", type, names_[value], expression);
    }
    return names_[value];
  }

  const Kernel& kernel_;
  Source s_;
  llvm::DenseMap<Value, std::string> names_;
};

} // namespace

std::string maskBounds(const Kernel& kernel, const AttentionProblem& problem) {
  return fmt::format(
      "__device__ __forceinline__ bool maskMayHold(const Arguments& a, Corner corner) {{\n{}}}\n",
      BoundsPrinter(kernel).print(kernel.input(problem.mask)));
}

} // namespace ingot::codegen::cuda
