#include "frontend/driver/build_id.h"

#include <fmt/format.h>
#include <link.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <array>
#include <span>

namespace ingot::detail {
namespace {

constexpr std::array<llvm::StringLiteral, 2> kLibraries = {"libLLVM", "libMLIR"};

struct Search {
  bool wantsNvrtc = false;
  std::string text = LLVM_VERSION_STRING;
};

using Segment = ElfW(Phdr);

std::span<const Segment> segmentsOf(const dl_phdr_info& binary) {
  return {binary.dlpi_phdr, binary.dlpi_phnum};
}

bool holdsTheCompiler(const dl_phdr_info& binary) {
  const auto ours = reinterpret_cast<uintptr_t>(&kLibraries);
  return llvm::any_of(segmentsOf(binary), [&](const Segment& segment) {
    return segment.p_type == PT_LOAD && ours - binary.dlpi_addr - segment.p_vaddr < segment.p_memsz;
  });
}

/// The hash that the linker left in a note; empty if it left none.
std::string linkersId(const dl_phdr_info& binary) {
  for (const Segment& segment : segmentsOf(binary)) {
    if (segment.p_type != PT_NOTE)
      continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    const auto* notes = reinterpret_cast<const char*>(binary.dlpi_addr + segment.p_vaddr);
    const uint64_t alignment = std::max<uint64_t>(segment.p_align, 4);
    for (uint64_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment.p_memsz;) {
      const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes + at);
      const llvm::StringRef owner(notes + at + sizeof note, note.n_namesz);
      const uint64_t content = llvm::alignTo(at + sizeof note + note.n_namesz, alignment);
      if (note.n_type == NT_GNU_BUILD_ID && owner.starts_with("GNU"))
        return llvm::toHex(llvm::StringRef(notes + content, note.n_descsz));
      at = llvm::alignTo(content + note.n_descsz, alignment);
    }
  }
  return {};
}

/// For a binary without a build id: what changes when its file is replaced.
std::string fileStamp(llvm::StringRef name) {
  llvm::sys::fs::file_status file;
  std::ignore = llvm::sys::fs::status(name.empty() ? "/proc/self/exe" : name, file);
  return fmt::format("{}:{}:{}", file.getUniqueID().getFile(), file.getSize(),
                     file.getLastModificationTime().time_since_epoch().count());
}

int addBinary(dl_phdr_info* binary, size_t /*size*/, void* context) {
  Search& search = *static_cast<Search*>(context);
  const llvm::StringRef name = llvm::sys::path::filename(binary->dlpi_name);
  if (holdsTheCompiler(*binary) || (search.wantsNvrtc && name.starts_with("libnvrtc")) ||
      llvm::any_of(kLibraries, [&](llvm::StringRef start) { return name.starts_with(start); })) {
    const std::string id = linkersId(*binary);
    search.text += " " + (id.empty() ? fileStamp(binary->dlpi_name) : id);
  }
  return 0;
}

} // namespace

std::string buildId(bool isForGpu) {
  Search search = {.wantsNvrtc = isForGpu};
  dl_iterate_phdr(addBinary, &search);
  return search.text;
}

} // namespace ingot::detail
