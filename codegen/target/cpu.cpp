#include "codegen/target/cpu.h"

#include "runtime/cpu/bf16_check.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/Threading.h>
#include <llvm/TargetParser/Host.h>
#include <unistd.h>

#include <mutex>

namespace ingot::codegen::cpu {
namespace {

void initializeLlvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

/// The levels that we generate code for, the best of each machine first.
std::vector<Target> levels() {
  const Target avx2 = {.machine = "x86_64",
                       .triple = "x86_64-unknown-linux-gnu",
                       .level = "x86-64-v3",
                       .features = {"sse4.2", "avx", "avx2", "fma", "f16c", "bmi2"}};
  Target avx512 = avx2;
  avx512.level = "x86-64-v4";
  llvm::append_range(avx512.features, std::array{"avx512f", "avx512dq", "avx512bw", "avx512vl"});
  avx512.lanes = 16;
  avx512.registers = 32;
  avx512.cacheBytes = 1 << 20;
  const Target neon = {.machine = "aarch64",
                       .triple = "aarch64-unknown-linux-gnu",
                       .level = "generic",
                       .features = {"neon"},
                       .lanes = 4,
                       .registers = 32};
  return {avx512, avx2, neon};
}

std::unique_ptr<llvm::MCSubtargetInfo> subtarget(const Target& level, llvm::StringRef cpu) {
  const llvm::Triple triple(level.triple);
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  return std::unique_ptr<llvm::MCSubtargetInfo>(target->createMCSubtargetInfo(triple, cpu, ""));
}

llvm::Expected<Target> host() {
  const llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  for (Target target : levels()) {
    if (!llvm::all_of(target.features,
                      [&](const std::string& name) { return present.lookup(name); }))
      continue;
    target.arch = llvm::sys::getHostCPUName();
    if (target.lanes == 16 && ingot::cpu::hasFastBf16())
      target.bf16 = Bf16Products::native;
    target.cores = llvm::hardware_concurrency().compute_thread_count();
    if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0)
      target.cacheBytes = std::clamp<int64_t>(bytes, 256 << 10, 2 << 20);
    return target;
  }
  return llvm::createStringError("this CPU has neither AVX2 with FMA and F16C, nor NEON");
}

llvm::Expected<Target> simulated(llvm::StringRef arch) {
  Target model;
  Target target;
  if (llvm::Error error = Target::named(arch).moveInto(model))
    return error;
  if (llvm::Error error = host().moveInto(target))
    return error;
  target.lanes = model.lanes;
  target.registers = model.registers;
  target.cacheBytes = model.cacheBytes;
  target.bf16 = model.bf16 == Bf16Products::widened ? model.bf16 : Bf16Products::simulated;
  return target;
}

} // namespace

llvm::Expected<Target> Target::named(llvm::StringRef arch) {
  initializeLlvm();
  if (arch.empty() || arch == "native")
    return host();
  if (arch.consume_front("simulated-"))
    return simulated(arch);
  for (Target target : levels()) {
    if (subtarget(target, "")->isCPUStringValid(arch) &&
        subtarget(target, arch)->checkFeatures("+" + llvm::join(target.features, ",+"))) {
      target.arch = arch;
      // Intel's CPUs run the instruction at half the rate of the FMAs that it replaces.
      if (arch.starts_with("znver") && subtarget(target, arch)->checkFeatures("+avx512bf16"))
        target.bf16 = Bf16Products::native;
      return target;
    }
  }
  return llvm::createStringError(
      "cannot compile for '" + arch +
      "': name a CPU with AVX2 or NEON as LLVM does, such as "
      "x86-64-v3, x86-64-v4, znver3 or neoverse-n1; or a GPU, such as h100, a100 or sm_90");
}

} // namespace ingot::codegen::cpu
