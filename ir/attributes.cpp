#include "ir/attributes.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/AsmParser/AsmParser.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/DialectImplementation.h>

namespace ingot::ir {
namespace {

/// MLIR's parser of integers would also take `true`.
mlir::FailureOr<int64_t> parseCount(mlir::AsmParser& parser) {
  int64_t count = 0;
  if (llvm::StringRef word; mlir::succeeded(parser.parseOptionalKeyword(&word)) ||
                            parser.parseInteger(count) || count < 0)
    return mlir::failure();
  return count;
}

template <class Element>
mlir::FailureOr<llvm::SmallVector<Element>> parseList(mlir::AsmParser& parser) {
  llvm::SmallVector<Element> list;
  if (parser.parseCommaSeparatedList(mlir::AsmParser::Delimiter::Square, [&] {
        const mlir::FailureOr<Element> element = mlir::FieldParser<Element>::parse(parser);
        list.push_back(element.value_or(Element()));
        return mlir::ParseResult(mlir::failure(mlir::failed(element)));
      }))
    return mlir::failure();
  return list;
}

template <class Element> void printList(mlir::AsmPrinter& printer, llvm::ArrayRef<Element> list) {
  printer << '[';
  llvm::interleaveComma(list, printer, [&](Element x) { printer.printStrippedAttrOrType(x); });
  printer << ']';
}

} // namespace

mlir::Attribute KeyRules::initialIn(mlir::MLIRContext* context) const {
  return initial.empty() ? nullptr : mlir::parseAttribute(initial, context);
}

} // namespace ingot::ir

#define GET_ATTRDEF_CLASSES
#include "ir/ods/attributes.cpp.inc"

void ingot::ir::IngotDialect::addAttributeClasses() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "ir/ods/attributes.cpp.inc"
      >();
}
