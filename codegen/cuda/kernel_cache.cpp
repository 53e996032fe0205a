#include "codegen/cuda/kernel_cache.h"

#include "runtime/base/build_id.h"
#include "runtime/base/output.h"

#include <fmt/ranges.h>
#include <ingot/error.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/MemoryBuffer.h>

#include <algorithm>

namespace ingot::codegen::cuda {
namespace {

constexpr std::string_view kExtension = ".kernel";
constexpr size_t kHashBytes = 16;

auto hashOf(llvm::ArrayRef<uint8_t> bytes) { return llvm::BLAKE3::hash<kHashBytes>(bytes); }

/// A kernel's number differs from program to program, so the cache has zeros in its place. The name
/// is all of a binary that depends on it, and keeps its length.
std::string withoutNumber(std::string name) {
  std::replace_if(name.begin(), std::ranges::find(name, '_'), llvm::isDigit, '0');
  return name;
}

void rename(auto& bytes, std::string_view from, std::string_view to) {
  for (auto at = bytes.begin();
       (at = std::search(at, bytes.end(), from.begin(), from.end())) != bytes.end();)
    at = std::ranges::copy(to, at).out;
}

Binary renamed(Binary binary, std::string_view from, std::string_view to) {
  rename(binary.cubin, from, to);
  rename(binary.ptx, from, to);
  return binary;
}

/// A file is a byte for `spills`, the two texts with a zero after each, the cubin, and the hash of
/// all that. Nothing if it is missing or damaged.
std::optional<Binary> load(const std::filesystem::path& file) {
  const auto content = llvm::MemoryBuffer::getFile(file.native());
  const auto bytes = llvm::arrayRefFromStringRef(content ? (*content)->getBuffer() : "");
  if (bytes.size() <= kHashBytes ||
      bytes.take_back(kHashBytes) != llvm::ArrayRef(hashOf(bytes.drop_back(kHashBytes))))
    return std::nullopt;
  CacheFolder::markUsed(file);
  const auto [resources, code] =
      llvm::toStringRef(bytes.drop_back(kHashBytes)).drop_front().split('\0');
  const auto [ptx, cubin] = code.split('\0');
  return Binary{{cubin.begin(), cubin.end()}, ptx.str(), resources.str(), bytes.front() != 0};
}

void store(const std::filesystem::path& file, const Binary& binary) {
  if (!createPrivateFolders(file.parent_path()))
    return;
  std::vector<uint8_t> bytes = {static_cast<uint8_t>(binary.spills)};
  llvm::append_range(bytes, binary.resources + '\0' + binary.ptx + '\0');
  llvm::append_range(bytes, binary.cubin);
  llvm::append_range(bytes, hashOf(bytes));
  try {
    Draft draft(file.parent_path(), file);
    draft.file().write(std::as_bytes(std::span(bytes)));
    draft.publish();
  } catch (const Error&) {
    return; // The caller has its binary either way.
  }
}

} // namespace

KernelCache::KernelCache(const Target& target)
    : target_(target), folder_(target.keepsKernels ? CacheFolder::find() : std::nullopt) {
  if (!folder_)
    return;
  folder_->path /= "kernels";
  compiler_ = fmt::format("{}\n{}\n", libraryId("libnvrtc"), fmt::join(optionsFor(target), " "));
}

llvm::Expected<Binary> KernelCache::compile(const std::string& source,
                                            const std::string& name) const {
  if (!folder_)
    return compileSource(source, name + ".cu", target_);
  const std::string common = withoutNumber(name);
  std::string key = compiler_ + source;
  rename(key, name, common);
  const std::filesystem::path file =
      folder_->path / (llvm::toHex(hashOf(llvm::arrayRefFromStringRef(key)), /*LowerCase=*/true) +
                       std::string(kExtension));
  if (std::optional<Binary> known = load(file))
    return renamed(std::move(*known), common, name);
  llvm::Expected<Binary> binary = compileSource(source, name + ".cu", target_);
  if (binary)
    store(file, renamed(*binary, name, common));
  return binary;
}

void KernelCache::trim() const {
  if (folder_)
    folder_->trim(kExtension);
}

} // namespace ingot::codegen::cuda
