#include "runtime/cpu/library.h"

#include "runtime/base/refuse.h"
#include "runtime/cpu/bf16_check.h"
#include "runtime/program/reader.h"

#include <dlfcn.h>

#include <map>

namespace ingot::cpu {

namespace {

using Features = std::map<std::string_view, bool>;

#if defined(__x86_64__)

constexpr std::string_view kMachine = "x86_64";

Features hostFeatures() {
  __builtin_cpu_init();
// The builtin takes only a literal. It also asks whether the system saves the wide registers.
#define INGOT_FEATURE(name)                                                                        \
  {                                                                                                \
    name, __builtin_cpu_supports(name)                                                             \
  }
  return {INGOT_FEATURE("sse4.2"),    INGOT_FEATURE("avx"),        INGOT_FEATURE("avx2"),
          INGOT_FEATURE("fma"),       INGOT_FEATURE("f16c"),       INGOT_FEATURE("bmi2"),
          INGOT_FEATURE("avx512f"),   INGOT_FEATURE("avx512dq"),   INGOT_FEATURE("avx512bw"),
          INGOT_FEATURE("avx512vl"),  INGOT_FEATURE("avx512bf16"), INGOT_FEATURE("avx512fp16"),
          INGOT_FEATURE("avx512vbmi")};
#undef INGOT_FEATURE
}

#elif defined(__aarch64__)

constexpr std::string_view kMachine = "aarch64";

Features hostFeatures() { return {{"neon", true}}; }

#else
#error "Ingot runs on x86-64 and AArch64"
#endif

void checkHost(const format::Module& module) {
  if (text(module.machine()) != kMachine)
    refuse("the program was compiled for {}, and this machine is {}; compile it for this machine",
           text(module.machine()), kMachine);
  Features features = hostFeatures();
  std::string missing;
  bool needsBf16 = false;
  for (const flatbuffers::String* feature : items(module.features())) {
    needsBf16 |= text(feature) == kBf16Feature;
    if (!features[text(feature)])
      missing += fmt::format("{}{}", missing.empty() ? "" : ", ", text(feature));
  }
  if (!missing.empty())
    refuse("the program was compiled for {}, and this CPU lacks {}; compile it for this machine",
           text(module.arch()), missing);
  if (needsBf16 && !hasExactBf16())
    refuse("the program uses bf16 instructions, which this CPU rounds in a way of its own; compile "
           "it for this machine, or for x86-64-v4");
}

std::string pathOf(const File& file) { return fmt::format("/proc/self/fd/{}", file.descriptor()); }

} // namespace

void Library::Closer::operator()(void* handle) const { dlclose(handle); }

Library::Library(const format::Module& module) : image_(File::inMemory("ingot-kernels")) {
  checkHost(module);
  image_.write(bytesOf(module.image()));
  // dlopen knows a library by its path, and would hand back any that was loaded through an earlier
  // descriptor of the same number and is still there.
  while (void* namesake = dlopen(pathOf(image_).c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
    dlclose(namesake);
    image_.renumber();
  }
  handle_.reset(dlopen(pathOf(image_).c_str(), RTLD_NOW | RTLD_LOCAL));
  if (!handle_)
    refuse("cannot load the program's kernels: {}", dlerror());
}

Kernel Library::kernel(const std::string& name) const {
  void* address = dlsym(handle_.get(), name.c_str());
  if (!address)
    refuse("the program is malformed: its code lacks the kernel '{}'; compile it again", name);
  return reinterpret_cast<Kernel>(address);
}

} // namespace ingot::cpu
