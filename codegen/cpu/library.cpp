#include "codegen/cpu/library.h"

#include "codegen/cpu/along.h"
#include "codegen/cpu/emitters.h"
#include "codegen/cpu/lowering.h"
#include "codegen/cpu/subroutines.h"
#include "runtime/cpu/bf16_check.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <ingot/stop.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/Program.h>
#include <llvm/TargetParser/Host.h>
#include <mlir/IR/Threading.h>

namespace ingot::codegen::cpu {
namespace {

int64_t emitKernel(KernelBuilder& k) {
  switch (k.kernel.kind) {
  case ir::FusionKind::loop:
    return emitLoop(k);
  case ir::FusionKind::row:
    return emitRowReduction(k);
  case ir::FusionKind::column:
    return emitColumnReduction(k);
  case ir::FusionKind::matmul:
  case ir::FusionKind::grouped:
    return emitMatmul(k);
  case ir::FusionKind::gather_along:
    return emitGatherAlong(k);
  case ir::FusionKind::scatter_along:
    return emitScatterAlong(k);
  case ir::FusionKind::cumulate:
    return emitCumulate(k);
  case ir::FusionKind::argsort:
    return emitArgsort(k);
  case ir::FusionKind::gather:
    return emitGather(k);
  case ir::FusionKind::scatter:
    return emitScatter(k);
  case ir::FusionKind::update:
    return mlir::isa<ir::UpdateSliceOp>(k.kernel.anchor) ? emitUpdate(k) : emitRowUpdate(k);
  case ir::FusionKind::attention:
    return mlir::isa<ir::AttentionOp>(k.kernel.anchor) ? emitAttentionForward(k)
                                                       : emitAttentionBackward(k);
  }
  llvm_unreachable("unknown kind of fusion");
}

/// What becomes one object: a kernel, or a subroutine that kernels share.
struct Unit {
  std::string name;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  Object object = {};
  std::string error = {};
};

/// Lowers the largest units first, so that the threads end together.
void lowerAll(mlir::MLIRContext& context, std::vector<Unit>& units, const Target& target,
              bool keepSources) {
  std::vector<std::pair<int64_t, Unit*>> bySize;
  for (Unit& unit : units) {
    int64_t ops = 0;
    unit.module->walk([&](mlir::Operation*) { ++ops; });
    bySize.emplace_back(ops, &unit);
  }
  llvm::sort(bySize, std::greater());
  const std::stop_token stop = StopScope::current();
  mlir::parallelForEach(&context, llvm::make_second_range(bySize), [&](Unit* unit) {
    if (stop.stop_requested())
      unit->error = StopScope::kMessage;
    else if (llvm::Error error =
                 lowerToObject(*unit->module, target, keepSources).moveInto(unit->object))
      unit->error = llvm::toString(std::move(error));
    unit->module = nullptr;
  });
}

/// The lld beside the LLVM library that this process has loaded, which a package may have brought
/// along.
std::string findLinker() {
  Dl_info llvmLibrary = {};
  if (dladdr(reinterpret_cast<void*>(&llvm::sys::getProcessTriple), &llvmLibrary) != 0) {
    std::string path = llvm::sys::path::parent_path(llvmLibrary.dli_fname).str() + "/../bin/ld.lld";
    if (llvm::sys::fs::can_execute(path))
      return path;
  }
  return INGOT_LLD;
}

/// Links with lld, which refuses any call that leaves the image, such as one to libm.
llvm::Expected<std::vector<uint8_t>> link(llvm::ArrayRef<std::string> objects) {
  llvm::SmallString<128> prefix;
  llvm::sys::path::system_temp_directory(true, prefix);
  // LLVM's own call would put a relative TMPDIR below itself.
  std::ignore = llvm::sys::fs::make_absolute(prefix);
  std::string folder = (prefix + "/ingot-XXXXXX").str();
  if (!mkdtemp(folder.data()))
    return llvm::createStringError("cannot make a folder in " + prefix + " to link the kernels: " +
                                   llvm::errnoAsErrorCode().message() + "; set TMPDIR");
  const llvm::scope_exit cleanUp([&] { std::ignore = llvm::sys::fs::remove_directories(folder); });

  const std::string output = folder + "/kernels.so";
  const std::string messages = folder + "/messages";
  const std::string linker = findLinker();
  std::vector<std::string> command = {linker, "-shared", "--no-undefined", "-o", output};
  // lld refuses to run without an input; an empty archive serves a program without kernels.
  const std::string emptyArchive = "!<arch>\n";
  for (const std::string& object : objects.empty() ? llvm::ArrayRef(emptyArchive) : objects) {
    command.push_back(fmt::format("{}/{}.o", folder, command.size()));
    std::error_code error;
    llvm::raw_fd_ostream file(command.back(), error);
    if (!error) {
      file << object;
      file.close();
      error = file.error();
      file.clear_error();
    }
    if (error)
      return llvm::createFileError(command.back(), error);
  }

  std::string failure;
  const llvm::SmallVector<llvm::StringRef> arguments(command.begin(), command.end());
  if (llvm::sys::ExecuteAndWait(linker, arguments, std::nullopt, {{""}, {""}, {messages}}, 0, 0,
                                &failure) != 0) {
    if (auto text = llvm::MemoryBuffer::getFile(messages))
      failure += (*text)->getBuffer();
    return llvm::createStringError("cannot link the kernels with " + linker + ": " + failure);
  }
  auto image = llvm::MemoryBuffer::getFile(output);
  if (!image)
    return llvm::createFileError(output, image.getError());
  return std::vector<uint8_t>((*image)->getBufferStart(), (*image)->getBufferEnd());
}

} // namespace

int64_t Library::scratchOf(mlir::MLIRContext& context, const Kernel& kernel, const Target& target) {
  KernelBuilder builder(kernel, target, "kernel", mlir::UnknownLoc::get(&context));
  emitKernel(builder);
  return builder.scratchBytes();
}

llvm::Expected<Library> Library::compile(mlir::MLIRContext& context, llvm::ArrayRef<Kernel> kernels,
                                         const Target& target, Extent extent) {
  const bool keepSources = extent == Extent::codeAndSources;
  Library library;
  library.functions.resize(kernels.size());
  std::vector<Unit> units(kernels.size());
  std::vector<Subroutines> subroutines(kernels.size());
  std::vector<int64_t> scratch(kernels.size());
  std::atomic<bool> usesBf16Instructions = false;

  // The threads end with the compilation: a library should leave none behind.
  context.enableMultithreading();
  mlir::parallelFor(&context, 0, kernels.size(), [&](size_t i) {
    Function& function = library.functions[i];
    function.name = fmt::format("k{:03}_{}", i, ir::stringifyFusionKind(kernels[i].kind).str());
    KernelBuilder builder(kernels[i], target, function.name, mlir::UnknownLoc::get(&context));
    function.tasks = emitKernel(builder);
    scratch[i] = builder.scratchBytes();
    if (builder.usesBf16Instructions)
      usesBf16Instructions = true;
    units[i] = {function.name, builder.takeModule()};
    subroutines[i] = takeSubroutines(*units[i].module);
  });
  Subroutines distinct;
  for (Subroutines& own : subroutines)
    distinct.merge(own);
  for (auto& [name, module] : distinct)
    units.push_back({name, std::move(module)});
  if (extent != Extent::sizes)
    lowerAll(context, units, target, keepSources);
  context.disableMultithreading();

  for (const int64_t bytes : scratch)
    library.scratchBytes = std::max(library.scratchBytes, bytes);
  library.features = target.features;
  if (usesBf16Instructions)
    library.features.emplace_back(ingot::cpu::kBf16Feature);
  if (extent == Extent::sizes)
    return library;

  std::vector<std::string> objects;
  for (Unit& unit : units) {
    if (!unit.error.empty())
      return llvm::createStringError(unit.error);
    objects.push_back(std::move(unit.object.bytes));
    if (keepSources)
      library.sources[unit.name] = std::move(unit.object.source);
  }
  if (llvm::Error error = link(objects).moveInto(library.image))
    return error;
  return library;
}

} // namespace ingot::codegen::cpu
