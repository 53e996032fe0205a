#include "runtime/base/build_id.h"

#include <fmt/format.h>
#include <link.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

namespace ingot {
namespace {

struct Search {
  std::span<const std::string_view> libraries;
  bool includesIngot = true;
  std::string text = {};
};

using Segment = ElfW(Phdr);

std::span<const Segment> segmentsOf(const dl_phdr_info& binary) {
  return {binary.dlpi_phdr, binary.dlpi_phnum};
}

bool holdsIngot(const dl_phdr_info& binary) {
  const auto ours = reinterpret_cast<uintptr_t>(&holdsIngot);
  return std::ranges::any_of(segmentsOf(binary), [&](const Segment& segment) {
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
    const uint64_t unit = std::max<uint64_t>(segment.p_align, 4);
    const auto aligned = [&](uint64_t offset) { return (offset + unit - 1) / unit * unit; };
    for (uint64_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment.p_memsz;) {
      const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes + at);
      const std::string_view owner(notes + at + sizeof note, note.n_namesz);
      const uint64_t content = aligned(at + sizeof note + note.n_namesz);
      const std::span id(reinterpret_cast<const uint8_t*>(notes + content), note.n_descsz);
      if (note.n_type == NT_GNU_BUILD_ID && owner.starts_with("GNU"))
        return fmt::format("{:02x}", fmt::join(id, ""));
      at = aligned(content + note.n_descsz);
    }
  }
  return {};
}

/// For a binary without a build id: what changes when its file is replaced.
std::string fileStamp(const char* name) {
  struct stat file = {};
  stat(*name == 0 ? "/proc/self/exe" : name, &file);
  return fmt::format("{}:{}:{}.{}", file.st_ino, file.st_size, file.st_mtim.tv_sec,
                     file.st_mtim.tv_nsec);
}

int addBinary(dl_phdr_info* binary, size_t /*size*/, void* context) {
  Search& search = *static_cast<Search*>(context);
  const std::string name = std::filesystem::path(binary->dlpi_name).filename();
  const auto isNamed = [&](std::string_view start) { return name.starts_with(start); };
  if ((search.includesIngot && holdsIngot(*binary)) ||
      std::ranges::any_of(search.libraries, isNamed)) {
    const std::string id = linkersId(*binary);
    search.text += " " + (id.empty() ? fileStamp(binary->dlpi_name) : id);
  }
  return 0;
}

} // namespace

std::string buildId(std::span<const std::string_view> libraries) {
  Search search = {libraries};
  dl_iterate_phdr(addBinary, &search);
  return search.text;
}

std::string libraryId(std::string_view library) {
  Search search = {.libraries = {&library, 1}, .includesIngot = false};
  dl_iterate_phdr(addBinary, &search);
  return search.text;
}

} // namespace ingot
