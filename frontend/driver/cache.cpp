#include "frontend/driver/cache.h"

#include "frontend/driver/build_id.h"

#include <fmt/format.h>
#include <ingot/error.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/FileSystem.h>
#include <mlir/Bytecode/BytecodeWriter.h>

#include <chrono>
#include <cstdlib>

namespace ingot::detail {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kDefaultMebibytes = 1024;
constexpr size_t kHashBytes = 16;
constexpr llvm::StringLiteral kExtension = ".ingot";
/// A draft this old was left by a process that died while it wrote.
constexpr std::chrono::hours kDraftLife{1};

llvm::StringRef variable(const char* name) { return std::getenv(name); }

fs::path cacheFolder() {
  if (const llvm::StringRef folder = variable("INGOT_CACHE_DIR"); !folder.empty())
    return folder.str();
  // The XDG specification has a relative path ignored.
  if (const llvm::StringRef caches = variable("XDG_CACHE_HOME"); caches.starts_with("/"))
    return fs::path(caches.str()) / "ingot";
  const llvm::StringRef home = variable("HOME");
  return home.empty() ? fs::path() : fs::path(home.str()) / ".cache" / "ingot";
}

uint64_t cacheLimit() {
  const llvm::StringRef text = variable("INGOT_CACHE_MIB");
  uint32_t mebibytes = kDefaultMebibytes;
  if (!text.empty() && text.getAsInteger(10, mebibytes))
    throw InputError(fmt::format("INGOT_CACHE_MIB is '{}'; give the compile cache's size as a "
                                 "whole number of MiB, or 0 to turn it off",
                                 text.str()));
  return mebibytes * 1_MiB;
}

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
  const fs::path folder = cacheFolder();
  const uint64_t limit = cacheLimit();
  if (folder.empty() || limit == 0)
    return std::nullopt;
  return CacheEntry(folder / (keyOf(module, target) + kExtension.str()), limit);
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
  // Programs hold native code, so a folder that we make is its owner's alone.
  const fs::path folder = file_.parent_path();
  if (program.bytes().size() > limit_ ||
      llvm::sys::fs::create_directories(folder.native(), true, llvm::sys::fs::owner_all))
    return;
  try {
    program.save(file_);
  } catch (const Error&) {
    return; // The caller has its program either way.
  }
  trim(folder, limit_);
}

} // namespace ingot::detail
