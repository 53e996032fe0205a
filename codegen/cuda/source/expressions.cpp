// How CUDA C++ spells the types, numbers and ops of the scalar body.

#include "codegen/cuda/source/printer.h"
#include "ir/element_types.h"

#include <fmt/args.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

namespace ingot::codegen::cuda {
namespace {

namespace arith = mlir::arith;

/// By op name. Integers are unsigned, so an op that needs the sign says `int`.
constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {
    {"arith.addf", "{} + {}"},
    {"arith.addi", "{} + {}"},
    {"arith.andi", "{} & {}"},
    {"arith.bitcast", "__uint_as_float({})"},
    {"arith.divf", "{} / {}"},
    {"arith.divsi", "int({}) / int({})"},
    {"arith.divui", "{} / {}"},
    {"arith.extf", "widen({})"},
    {"arith.extui", "{}"},
    {"arith.fptosi", "__float2int_rz({})"},
    {"arith.mulf", "{} * {}"},
    {"arith.muli", "{} * {}"},
    {"arith.negf", "-{}"},
    {"arith.ori", "{} | {}"},
    {"arith.select", "{} ? {} : {}"},
    {"arith.shli", "{} << {}"},
    {"arith.shrui", "{} >> {}"},
    {"arith.sitofp", "float(int({}))"},
    {"arith.subf", "{} - {}"},
    {"arith.subi", "{} - {}"},
    {"arith.trunci", "unsigned({})"},
    {"arith.xori", "{} ^ {}"},
    {"math.absf", "fabsf({})"},
};

/// By the name of a predicate of arith.cmpf or arith.cmpi.
constexpr std::pair<std::string_view, std::string_view> kComparisons[] = {
    {"oeq", "{} == {}"},
    {"une", "{} != {}"},
    {"olt", "{} < {}"},
    {"ole", "{} <= {}"},
    {"ogt", "{} > {}"},
    {"oge", "{} >= {}"},
    {"eq", "{} == {}"},
    {"ne", "{} != {}"},
    {"slt", "int({}) < int({})"},
    {"sle", "int({}) <= int({})"},
    {"sgt", "int({}) > int({})"},
    {"sge", "int({}) >= int({})"},
    {"uno", "isnan({}) || isnan({})"},
};

std::string lookUp(llvm::ArrayRef<std::pair<std::string_view, std::string_view>> table,
                   llvm::StringRef name) {
  for (auto [key, spelling] : table)
    if (key == std::string_view(name))
      return std::string(spelling);
  llvm::reportFatalInternalError("no CUDA spelling for " + name);
}

std::string spellingOf(mlir::Operation* op) {
  if (auto comparison = mlir::dyn_cast<arith::CmpFOp>(op))
    return lookUp(kComparisons, arith::stringifyEnum(comparison.getPredicate()));
  if (auto comparison = mlir::dyn_cast<arith::CmpIOp>(op))
    return lookUp(kComparisons, arith::stringifyEnum(comparison.getPredicate()));
  if (mlir::isa<arith::TruncFOp>(op))
    return "narrow<" + typeName(op->getResult(0).getType()).str() + ">({})";
  // CUDA has C's functions: math.erf is erff.
  if (mlir::isa<mlir::math::MathDialect>(op->getDialect()) && !mlir::isa<mlir::math::AbsFOp>(op))
    return fmt::format("{}f({})", op->getName().stripDialect().str(),
                       fmt::join(std::vector<std::string>(op->getNumOperands(), "{}"), ", "));
  return lookUp(kSpellings, op->getName().getStringRef());
}

} // namespace

llvm::StringRef typeName(mlir::Type element) {
  if (element.isInteger(1))
    return "bool";
  if (element.isInteger())
    return element.isInteger(64) ? "unsigned long long" : "unsigned";
  return ir::isNarrow(element) ? ir::nameOf(element) : "float";
}

std::string literal(mlir::TypedAttr number) {
  const mlir::Type type = number.getType();
  if (auto integer = mlir::dyn_cast<mlir::IntegerAttr>(number)) {
    const uint64_t bits = integer.getValue().getZExtValue();
    if (type.isInteger(1))
      return bits != 0 ? "true" : "false";
    return fmt::format("{}{}", bits, type.isInteger(64) ? "ull" : "u");
  }
  const llvm::APFloat real = mlir::cast<mlir::FloatAttr>(number).getValue();
  const uint64_t bits = real.bitcastToAPInt().getZExtValue();
  if (ir::isNarrow(type))
    return fmt::format("{}{{{:#x}}}", typeName(type).str(), bits);
  if (!real.isFinite())
    return fmt::format("__uint_as_float({:#x}u)", bits);
  // The shortest digits that read back as the same float.
  std::string digits = fmt::to_string(real.convertToFloat());
  digits += digits.find_first_of(".e") == std::string::npos ? ".0f" : "f";
  return real.isNegative() ? "(" + digits + ")" : digits;
}

std::string expressionFor(mlir::Operation* op, llvm::ArrayRef<std::string> operands) {
  fmt::dynamic_format_arg_store<fmt::format_context> arguments;
  for (const std::string& operand : operands)
    arguments.push_back(operand);
  return fmt::vformat(spellingOf(op), arguments);
}

} // namespace ingot::codegen::cuda
