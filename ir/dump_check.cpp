#include "ir/dump_check.h"

#include <llvm/Support/SourceMgr.h>
#include <mlir/AsmParser/AsmParser.h>
#include <mlir/AsmParser/AsmParserState.h>
#include <mlir/Bytecode/BytecodeReader.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/Verifier.h>

namespace ingot::ir {

llvm::LogicalResult checkDump(llvm::StringRef text, llvm::StringRef file,
                              mlir::MLIRContext& context) {
  if (mlir::isBytecode({text, file}))
    return mlir::success();
  llvm::SourceMgr source;
  source.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(text, file), {});
  mlir::OwningOpRef holder(mlir::ModuleOp::create(mlir::UnknownLoc::get(&context)));
  mlir::AsmParserState positions;
  const mlir::ParserConfig config(&context, /*verifyAfterParse=*/false);
  if (mlir::failed(mlir::parseAsmSourceFile(source, holder->getBody(), config, &positions)))
    return mlir::failure();
  for (const auto& definition : positions.getOpDefs()) {
    const auto [line, column] = source.getLineAndColumn(definition.loc.Start);
    definition.op->setLoc(mlir::FileLineColLoc::get(&context, file, line, column));
  }
  return mlir::verify(*holder);
}

} // namespace ingot::ir
