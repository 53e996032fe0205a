#include "frontend/driver/cache.h"

#include "runtime/base/build_id.h"

#include <fmt/format.h>
#include <ingot/error.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/Support/BLAKE3.h>
#include <mlir/Bytecode/BytecodeWriter.h>

namespace ingot::detail {
namespace {

constexpr size_t kHashBytes = 16;
constexpr llvm::StringLiteral kExtension = ".ingot";

std::string describe(const codegen::cpu::Target& cpu) {
  return fmt::format("{} {} {} {} {} {} {} {}", cpu.triple, cpu.arch, cpu.level, cpu.lanes,
                     cpu.registers, static_cast<int>(cpu.bf16), cpu.cacheBytes, cpu.cores);
}

std::string describe(const codegen::cuda::Target& gpu) {
  return fmt::format("{} {} {}", gpu.arch, gpu.gpu, gpu.host ? describe(*gpu.host) : "");
}

std::string keyOf(mlir::ModuleOp module, const codegen::Target& target, bool planOnly) {
  std::vector<std::string_view> libraries = {"libLLVM", "libMLIR"};
  // It has been loaded by now.
  if (std::holds_alternative<codegen::cuda::Target>(target))
    libraries.emplace_back("libnvrtc");
  std::string text =
      fmt::format("{}{}{}\n{}\n", LLVM_VERSION_STRING, buildId(libraries), planOnly,
                  std::visit([](const auto& kind) { return describe(kind); }, target));
  llvm::raw_string_ostream stream(text);
  // Unlike the printed form, this holds every location and constant whatever MLIR's flags say.
  (void)mlir::writeBytecodeToFile(module, stream);
  return llvm::toHex(llvm::BLAKE3::hash<kHashBytes>(llvm::arrayRefFromStringRef(text)), true);
}

} // namespace

std::optional<CacheEntry> CacheEntry::of(mlir::ModuleOp module, const codegen::Target& target,
                                         bool planOnly) {
  const std::optional<CacheFolder> folder = CacheFolder::find();
  if (!folder)
    return std::nullopt;
  return CacheEntry(folder->path / (keyOf(module, target, planOnly) + kExtension.str()), *folder);
}

std::optional<Program> CacheEntry::load() const {
  try {
    Program program = Program::load(file_);
    CacheFolder::markUsed(file_);
    return program;
  } catch (const Error&) {
    return std::nullopt; // Missing or damaged; `store` will replace it.
  }
}

void CacheEntry::store(const Program& program) const {
  if (program.bytes().size() > folder_.limit || !createPrivateFolders(folder_.path))
    return;
  try {
    program.save(file_);
  } catch (const Error&) {
    return; // The caller has its program either way.
  }
  folder_.trim(kExtension);
}

} // namespace ingot::detail
