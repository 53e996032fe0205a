#include "tests/gpu_check/replace.h"

#include "runtime/base/file.h"
#include "runtime/base/refuse.h"
#include "runtime/program/reader.h"

namespace ingot::gpu_check {
namespace {

template <class Bytes> void readInto(Bytes& bytes, const std::string& path) {
  const File file = File::openToRead(path);
  bytes.resize(file.size());
  file.read(0, std::as_writable_bytes(std::span(bytes)));
}

} // namespace

Program withKernels(const Program& program, std::span<const std::string> stems) {
  format::ProgramT tables;
  rootOf(program).UnPackTo(&tables);
  for (const std::string& stem : stems) {
    const std::string name = std::filesystem::path(stem).filename();
    const auto kernel = std::ranges::find(tables.kernels, name, &format::KernelT::name);
    if (kernel == tables.kernels.end())
      refuse("the program has no kernel '{}'", name);
    format::ModuleT& module = *tables.modules.at((*kernel)->module_);
    readInto(module.image, stem + ".cubin");
    readInto(module.ptx, stem + ".ptx");
  }
  return packed(tables);
}

} // namespace ingot::gpu_check
