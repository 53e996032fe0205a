#include "tests/runtime/cuda/knob.h"
#include "tests/runtime/cuda/toy_programs.h"
#include "tests/runtime/refusal.h"

#include <ingot/machine.h>
#include <ingot/trainer.h>

namespace ingot::test {
namespace {

using format::Buffer;
using format::ProgramT;
using Damage = std::pair<const char*, void (*)(ProgramT&)>;

format::LaunchT& twoCalls(ProgramT& program) {
  return *program.entries[program.predict]->commands[0]->action.AsLaunch();
}

format::GemmT& gemmOf(ProgramT& program) {
  return *program.entries[0]->commands[0]->action.AsGemm();
}

void addTo(ProgramT& program, uint64_t offset, uint64_t size, bool keepsBias = false) {
  gemmOf(program).addend = std::make_unique<Buffer>(0, offset, size);
  if (!keepsBias)
    gemmOf(program).bias.reset();
}

void useFp8(ProgramT& program, std::optional<uint64_t> scaleOffset) {
  format::GemmT& gemm = gemmOf(program);
  gemm.lhs->element = gemm.rhs->element = format::Element::E4M3;
  gemm.bias.reset();
  if (scaleOffset)
    for (auto* scale : {&gemm.lhs_scale, &gemm.rhs_scale})
      *scale = std::make_unique<Buffer>(0, *scaleOffset, sizeof(float));
}

TEST(SimulatedMachine, SaysWhyItCannotBeUsed) {
  const Program program = pack(gpuTraining());
  const std::array<const char*, 3> machines[] = {
      {"INGOT_SIM_DEVICES", "0", "finds no GPU"},
      {"INGOT_SIM_DRIVER_VERSION", "12040", "supports CUDA 12.4, and Ingot needs CUDA 13.0"},
      {"INGOT_SIM_COMPUTE_CAPABILITY", "75", "is sm_75, and Ingot needs sm_80"},
  };
  for (const auto& [name, value, message] : machines) {
    const Knob knob(name, value);
    EXPECT_REFUSED(message, Trainer(program));
    EXPECT_REFUSED(message, gpuArchitecture());
  }
}

TEST(SimulatedMachine, NeedsThePlansBytesAndNoMore) {
  const Program program = pack(gpuTraining());
  const uint64_t peak = program.plan().peakBytes;
  {
    const Knob memory("INGOT_SIM_MEMORY_BYTES", std::to_string(peak - 1));
    EXPECT_REFUSED("needs 3.06 MiB of GPU memory, but Simulated GPU (sm_80) has", Trainer(program));
  }
  const Knob memory("INGOT_SIM_MEMORY_BYTES", std::to_string(peak));
  EXPECT_EQ(availableGpuMemory(), peak);
  const Trainer trainer(program);
  EXPECT_EQ(availableGpuMemory(), 0);
}

TEST(SimulatedMachine, RunsCodeForOlderGpusButNotForNewerOnes) {
  const Knob capability("INGOT_SIM_COMPUTE_CAPABILITY", "86");
  EXPECT_EQ(gpuArchitecture(), "sm_86");
  EXPECT_EQ(Trainer(pack(gpuTraining())).get("weights")[7], 7);
  const Damage faults[] = {
      {"compiled for sm_90, which the GPU, Simulated GPU (sm_86), cannot run; compile it for sm_86",
       [](ProgramT& p) { p.modules[0]->arch = "sm_90"; }},
      {"cannot run", [](ProgramT& p) { p.modules[0]->ptx.clear(); }},
      {"needs 163.00 KiB of shared memory",
       [](ProgramT& p) { p.kernels[0]->shared_bytes = 163_KiB; }},
      {"lacks a kernel ('other')", [](ProgramT& p) { p.kernels[0]->name = "other"; }},
      {"does not fit its kernel's parameter", [](ProgramT& p) { p.kernels[0]->calls = 1; }},
  };
  for (const auto& [message, damage] : faults) {
    ProgramT program = gpuTraining();
    damage(program);
    EXPECT_REFUSED(message, Trainer(pack(program)));
  }
}

TEST(SimulatedMachine, RunsHoppersOwnCodeOnlyOnHopper) {
  ProgramT program = gpuTraining();
  program.modules[0]->arch = "sm_90a";
  {
    const Knob capability("INGOT_SIM_COMPUTE_CAPABILITY", "90");
    EXPECT_EQ(gpuArchitecture(), "sm_90a");
    EXPECT_EQ(Trainer(pack(program)).get("weights")[7], 7);
  }
  const Knob capability("INGOT_SIM_COMPUTE_CAPABILITY", "100");
  EXPECT_REFUSED("cannot run; compile it for sm_100", Trainer(pack(program)));
}

TEST(SimulatedMachine, AKernelsFaultIsAnErrorThatNamesTheCall) {
  ProgramT program = gpuTraining();
  program.entries[program.initialize]->commands[0]->action.AsLaunch()->calls[0]->tasks = 1 << 20;
  // The fault lasts as long as the process.
  EXPECT_EXIT(
      {
        std::fputs(errorOf<Error>([&] { Trainer(pack(program)); }).c_str(), stderr);
        std::exit(0);
      },
      testing::ExitedWithCode(0), "cuStreamSynchronize returned CUDA_ERROR_ILLEGAL_ADDRESS");
}

TEST(GpuProgram, RefusesMalformedLaunches) {
  const Damage faults[] = {
      {"workspace is misaligned", [](ProgramT& p) { p.spaces[0]->workspace_bytes = 64; }},
      {"impossibly large", [](ProgramT& p) { p.spaces[0]->workspace_bytes = -256; }},
      {"scratch on a GPU", [](ProgramT& p) { p.spaces[0]->scratch_bytes = 64; }},
      {"tensor is misaligned",
       [](ProgramT& p) { *p.states[0]->tensor->buffer = Buffer(0, 64, 4); }},
      {"no known GPU ('x86-64')", [](ProgramT& p) { p.modules[0]->arch = "x86-64"; }},
      {"impossible grid", [](ProgramT& p) { p.kernels[0]->threads = 1025; }},
      {"impossible grid", [](ProgramT& p) { p.kernels[0]->calls = 0; }},
      {"no arguments or too many", [](ProgramT& p) { p.kernels[0]->calls = 2048; }},
      {"launch is empty", [](ProgramT& p) { twoCalls(p).calls.clear(); }},
      {"too many tasks", [](ProgramT& p) { twoCalls(p).calls[0]->tasks = 1U << 31U; }},
      {"more calls than", [](ProgramT& p) { p.kernels[twoCalls(p).calls[0]->kernel]->calls = 1; }},
      {"calls of a launch differ", [](ProgramT& p) { twoCalls(p).calls[1]->tasks = 3; }},
      {"calls of a launch differ", [](ProgramT& p) { twoCalls(p).calls[1]->kernel = 0; }},
      {"calls of a launch differ", [](ProgramT& p) { twoCalls(p).calls[1]->arguments.clear(); }},
      {"lacks a report ('Fault')", [](ProgramT& p) { stateNamed(p, "$fault").purpose = {}; }},
  };
  for (const auto& [message, damage] : faults) {
    ProgramT program = gpuTraining();
    damage(program);
    EXPECT_REFUSED(message, pack(program));
  }
}

TEST(GpuProgram, RefusesMalformedMatmuls) {
  const Damage faults[] = {
      {"buffer is missing", [](ProgramT& p) { gemmOf(p).rhs.reset(); }},
      {"kernel does not exist", [](ProgramT& p) { gemmOf(p).fallback.reset(); }},
      {"outside its space", [](ProgramT& p) { *gemmOf(p).bias = Buffer(0, 1 << 20, 16); }},
      {"bias is larger", [](ProgramT& p) { *gemmOf(p).bias = Buffer(0, 0, 12); }},
      {"addend that it cannot take", [](ProgramT& p) { addTo(p, 0, 16, /*keepsBias=*/true); }},
      {"outside its space", [](ProgramT& p) { addTo(p, 1 << 20, 512); }},
      {"addend is larger", [](ProgramT& p) { addTo(p, 0, 16); }},
      {"addend is misaligned", [](ProgramT& p) { addTo(p, 64, 512); }},
      {"impossible size", [](ProgramT& p) { gemmOf(p).depth = 0; }},
      {"not of floats", [](ProgramT& p) { gemmOf(p).lhs->element = format::Element::I32; }},
      {"mixes types", [](ProgramT& p) { gemmOf(p).lhs->element = format::Element::F16; }},
      {"mixes types", [](ProgramT& p) { gemmOf(p).result->element = format::Element::BF16; }},
      {"mixes types", [](ProgramT& p) { gemmOf(p).lhs->element = format::Element::E4M3; }},
      {"fp8 operands or scales, but not both", [](ProgramT& p) { useFp8(p, {}); }},
      {"scale is misaligned", [](ProgramT& p) { useFp8(p, 4); }},
      {"outside its space", [](ProgramT& p) { useFp8(p, 1 << 20); }},
      {"matrix has impossible strides", [](ProgramT& p) { gemmOf(p).lhs->row_stride = 4; }},
      {"matrix has impossible strides", [](ProgramT& p) { gemmOf(p).lhs->batch_stride = -1; }},
      {"result has impossible strides", [](ProgramT& p) { gemmOf(p).result->batch_stride = 0; }},
      {"matrix is larger", [](ProgramT& p) { gemmOf(p).batch = 7; }},
      {"matrix is larger", [](ProgramT& p) { gemmOf(p).rhs->row_stride = int64_t{1} << 62; }},
  };
  for (const auto& [message, damage] : faults) {
    ProgramT program = gpuGemm({.batch = 2, .biasOffset = 0});
    damage(program);
    EXPECT_REFUSED(message, pack(program));
  }
}

} // namespace
} // namespace ingot::test
