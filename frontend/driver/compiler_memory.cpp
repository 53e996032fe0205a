#include <ingot/compile.h>
#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace ingot {

namespace {

/// A segment that is never writable is read from its file again when it is next needed.
int dropCode(dl_phdr_info* library, size_t /*size*/, void* /*data*/) {
  const std::string_view name = library->dlpi_name;
  const bool isCompiler = name.find("/libLLVM") != std::string_view::npos ||
                          name.find("/libMLIR") != std::string_view::npos;
  // Other code may hold a debugger's breakpoints, so only constants and symbols go of the rest.
  const uint32_t kept = isCompiler ? PF_W : PF_W | PF_X;
  const auto page = static_cast<uintptr_t>(getpagesize());
  for (const ElfW(Phdr) & segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    const uintptr_t start = library->dlpi_addr + segment.p_vaddr;
    const uintptr_t first = (start + page - 1) / page * page;
    const uintptr_t end = (start + segment.p_memsz) / page * page;
    if (segment.p_type == PT_LOAD && (segment.p_flags & kept) == 0 && first < end)
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
      madvise(reinterpret_cast<void*>(first), end - first, MADV_DONTNEED);
  }
  return 0;
}

} // namespace

void releaseCompilerMemory() {
  malloc_trim(0);
  dl_iterate_phdr(dropCode, nullptr);
}

} // namespace ingot
