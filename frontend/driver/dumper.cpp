#include "frontend/driver/dumper.h"

#include "codegen/backend/addresses.h"
#include "ir/stages.h"
#include "runtime/base/output.h"
#include "runtime/base/refuse.h"
#include "runtime/program/reader.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/AsmState.h>

#include <fstream>

namespace ingot::detail {
namespace {

constexpr const char* kLayerGraphName = "layers.dot";

using Comments = llvm::DenseMap<mlir::Operation*, std::string>;

/// The module as a reader wants it: the model first and the states last, each op with its layer and
/// source line, and a comment above some.
std::string textOf(mlir::ModuleOp module, const Comments& comments = Comments()) {
  mlir::IRMapping copies;
  mlir::OwningOpRef<mlir::ModuleOp> copy = mlir::cast<mlir::ModuleOp>(module->clone(copies));
  mlir::Block& body = *copy->getBody();
  using enum ir::Phase;
  for (const ir::Phase phase : {initialize, evaluate, count, apply, predict, accumulate})
    for (ir::Function entry : llvm::reverse(ir::entriesOf(*copy, phase)))
      entry->moveBefore(&body.front());

  std::string text;
  llvm::raw_string_ostream stream(text);
  mlir::AsmState::LocationMap places;
  mlir::AsmState state(*copy, mlir::OpPrintingFlags().enableDebugInfo().useLocalScope(), &places);
  copy->print(stream, state);

  llvm::DenseMap<size_t, llvm::StringRef> byLine;
  for (const auto& [op, comment] : comments)
    byLine[places.lookup(copies.lookup(op)).first] = comment;
  std::string commented;
  size_t number = 0;
  for (const llvm::StringRef line : llvm::split(text, '\n')) {
    if (const llvm::StringRef comment = byLine.lookup(++number); !comment.empty())
      commented += "    // " + comment.str() + "\n";
    commented += line.str() + "\n";
  }
  return commented;
}

/// A function of a pipeline has the commands of its chunk's tasks.
auto commandsByFunction(const format::Program& program) {
  std::map<uint32_t, std::string> functionOfTask;
  std::map<std::string, std::vector<const format::Command*>> commands;
  for (uint32_t index = 0; index < items(program.entries()).size(); ++index) {
    const format::Entry& entry = *program.entries()->Get(index);
    const std::string name(text(entry.name()));
    for (const format::Task* task : items(entry.schedule() ? entry.schedule()->tasks() : nullptr))
      functionOfTask[task->entry()] = ir::chunkName(name, task->chunk());
    llvm::append_range(commands[functionOfTask.try_emplace(index, name).first->second],
                       items(entry.commands()));
  }
  return commands;
}

/// For each fusion, the kernels of its launch that take its first result.
Comments kernelsOf(mlir::ModuleOp module, const format::Program& program) {
  const ir::Symbols symbols(module);
  Comments comments;
  for (const auto& [name, commands] : commandsByFunction(program)) {
    std::map<std::tuple<int64_t, uint32_t, uint64_t>, llvm::SmallSetVector<llvm::StringRef, 2>>
        users;
    for (const format::Command* command : commands) {
      const auto add = [&](const format::Call& call, llvm::StringRef name) {
        for (const format::Buffer* buffer : items(call.arguments()))
          users[{command->launch(), buffer->space(), buffer->offset()}].insert(name);
      };
      if (const format::Gemm* gemm = command->action_as_Gemm())
        add(*gemm->fallback(), "cuBLASLt");
      else if (const format::Attention* attention = command->action_as_Attention())
        for (const format::Call* call : items(attention->fallback())) {
          add(*call, "cuDNN");
          add(*call, text(program.kernels()->Get(call->kernel())->name()));
        }
      else if (const format::Launch* launch = command->action_as_Launch())
        for (const format::Call* call : items(launch->calls()))
          add(*call, text(program.kernels()->Get(call->kernel())->name()));
    }
    for (ir::FusionOp fusion : symbols.entry(name).getOps<ir::FusionOp>()) {
      const format::Buffer result = codegen::bufferOf(fusion.getResult(0));
      comments[fusion] = llvm::join(
          users[{ir::kLaunch.of(fusion).getInt(), result.space(), result.offset()}], ", ");
    }
  }
  return comments;
}

} // namespace

Dumper::Dumper(std::filesystem::path folder, mlir::Location nowhere)
    : folder_(std::move(folder)), nowhere_(nowhere) {
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (error)
    refuse("cannot create the folder {} for IR dumps: {}", folder_.string(), error.message());
  checkOutput(folder_ / kLayerGraphName, kLayerGraphOutput);
}

void Dumper::write(const std::string& name, llvm::StringRef text) const {
  if (!(std::ofstream(folder_ / name) << std::string_view(text)).flush())
    mlir::emitError(nowhere_) << "cannot write the IR dump " << (folder_ / name).string();
}

void Dumper::writeStage(llvm::StringRef stage, mlir::ModuleOp module) {
  layers_.observe(module);
  name_ = fmt::format("{:02}-{}.mlir", stages_++, stage.str());
  const std::string text = textOf(module);
  std::string contents = text;
  if (const size_t start = text.find("ingot.stage = #"); start != std::string::npos)
    contents.erase(start, text.find('>', start) - start);
  std::error_code ignored;
  if (contents == contents_) // A file of this name is an earlier compilation's, and would mislead.
    std::filesystem::remove(folder_ / name_, ignored);
  else
    write(name_, text);
  contents_ = std::move(contents);
}

void Dumper::writeLayers() const {
  if (const std::string text = layers_.text(); !text.empty())
    write(kLayerGraphName, text);
}

void Dumper::nameKernels(mlir::ModuleOp module, const Program& program) const {
  write(name_, textOf(module, kernelsOf(module, rootOf(program))));
}

} // namespace ingot::detail
