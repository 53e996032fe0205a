#include "frontend/driver/cache.h"

#include "frontend/driver/build_id.h"
#include "runtime/base/cache_folder.h"

#include <fmt/format.h>
#include <ingot/error.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <mlir/Bytecode/BytecodeWriter.h>

#include <chrono>

namespace ingot::detail {
namespace {

namespace fs = std::filesystem;

constexpr size_t kHashBytes = 16;
constexpr llvm::StringLiteral kExtension = ".ingot";
/// A draft this old was left by a process that died while it wrote.
constexpr std::chrono::hours kDraftLife{1};

std::string describe(const codegen::cpu::Target& cpu) {
  return fmt::format("{} {} {} {} {} {} {} {}", cpu.triple, cpu.arch, cpu.level, cpu.lanes,
                     cpu.registers, static_cast<int>(cpu.bf16), cpu.cacheBytes, cpu.cores);
}

std::string describe(const codegen::cuda::Target& gpu) {
  return gpu.host ? gpu.arch + " " + describe(*gpu.host) : gpu.arch;
}

std::string keyOf(mlir::ModuleOp module, const codegen::Target& target) {
  std::string text =
      fmt::format("{}\n{}\n", buildId(std::holds_alternative<codegen::cuda::Target>(target)),
                  std::visit([](const auto& kind) { return describe(kind); }, target));
  llvm::raw_string_ostream stream(text);
  // Unlike the printed form, this holds every location and constant whatever MLIR's flags say.
  (void)mlir::writeBytecodeToFile(module, stream);
  return llvm::toHex(llvm::BLAKE3::hash<kHashBytes>(llvm::arrayRefFromStringRef(text)), true);
}

/// Whether a file is named like a program of the cache or its draft. The folder may hold others.
bool isOurs(llvm::StringRef name) {
  const llvm::StringRef hash = name.take_while(llvm::isHexDigit);
  const llvm::StringRef rest = name.drop_front(hash.size());
  return hash.size() == 2 * kHashBytes &&
         (rest == kExtension || (rest.starts_with(kExtension) && rest.ends_with(".part")));
}

void trim(const fs::path& folder, uint64_t limit) {
  struct Stored {
    fs::file_time_type used;
    uint64_t bytes;
    fs::path path;
  };
  std::vector<Stored> programs;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; file != end; file.increment(error)) {
    if (!isOurs(file->path().filename().native()))
      continue;
    // Another process may have removed it by now.
    std::error_code noTime;
    std::error_code noSize;
    const Stored stored{file->last_write_time(noTime), file->file_size(noSize), file->path()};
    if (noTime || noSize)
      continue;
    if (stored.path.extension() == kExtension.data())
      programs.push_back(stored);
    else if (fs::file_time_type::clock::now() - stored.used > kDraftLife)
      fs::remove(stored.path, error);
  }
  llvm::sort(programs, [](const Stored& a, const Stored& b) { return a.used > b.used; });
  uint64_t total = 0;
  for (const Stored& program : programs) {
    total += program.bytes;
    if (total > limit)
      fs::remove(program.path, error);
  }
}

} // namespace

std::optional<CacheEntry> CacheEntry::of(mlir::ModuleOp module, const codegen::Target& target) {
  const std::optional<CacheFolder> folder = CacheFolder::find();
  if (!folder)
    return std::nullopt;
  return CacheEntry(folder->path / (keyOf(module, target) + kExtension.str()), folder->limit);
}

std::optional<Program> CacheEntry::load() const {
  try {
    Program program = Program::load(file_);
    std::error_code readOnly;
    fs::last_write_time(file_, fs::file_time_type::clock::now(), readOnly);
    return program;
  } catch (const Error&) {
    return std::nullopt; // Missing or damaged; `store` will replace it.
  }
}

void CacheEntry::store(const Program& program) const {
  const fs::path folder = file_.parent_path();
  if (program.bytes().size() > limit_ || !createPrivateFolders(folder))
    return;
  try {
    program.save(file_);
  } catch (const Error&) {
    return; // The caller has its program either way.
  }
  trim(folder, limit_);
}

} // namespace ingot::detail
