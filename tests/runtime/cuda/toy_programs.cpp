#include "tests/runtime/cuda/toy_programs.h"

#include "tests/runtime/toy_builder.h"

#include <fmt/core.h>
#include <nvrtc.h>

#include <array>
#include <fstream>
#include <iterator>
#include <map>
#include <stdexcept>

namespace ingot::test {

namespace {

using format::Buffer;
using format::Element;
using format::Role;

format::ModuleT compileKernels(const std::string& definition) {
  const auto check = [](nvrtcResult result) {
    if (result != NVRTC_SUCCESS)
      throw std::runtime_error(nvrtcGetErrorString(result));
  };
  std::ifstream file(INGOT_TOY_KERNELS);
  const std::string source = definition + std::string(std::istreambuf_iterator<char>(file), {});
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "toy_kernels.cu", 0, nullptr, nullptr));
  // With its cache, NVRTC would use the driver and write to the user's home.
  constexpr std::array kOptions = {"-arch=sm_80", "--no-cache"};
  check(nvrtcCompileProgram(program, kOptions.size(), kOptions.data()));

  format::ModuleT module;
  module.device = format::DeviceKind::Cuda;
  module.arch = "sm_80";
  size_t size = 0;
  check(nvrtcGetCUBINSize(program, &size));
  module.image.resize(size);
  check(nvrtcGetCUBIN(program, reinterpret_cast<char*>(module.image.data())));
  check(nvrtcGetPTXSize(program, &size));
  module.ptx.resize(size - 1);
  check(nvrtcGetPTX(program, module.ptx.data()));
  check(nvrtcDestroyProgram(&program));
  return module;
}

ToyBuilder gpuBuilder(const std::string& definition = "") {
  static std::map<std::string, format::ModuleT> modules;
  if (!modules.contains(definition))
    modules[definition] = compileKernels(definition);
  return ToyBuilder(modules[definition]);
}

format::ProgramT finish(ToyBuilder& b) {
  for (const auto& kernel : b.program.kernels) {
    kernel->threads = 1;
    kernel->calls = 2;
  }
  return std::move(b.program);
}

void addStates(ToyBuilder& b, format::StepT& step) {
  b.report(step, format::Purpose::GradientDivisor, "$divisor", Element::F32, 1);
  b.report(step, format::Purpose::Fault, "$fault", Element::I32);
  name(step.gradients, "weights", b.state("$gradient", Element::F32, {256}, Role::Gradient));
  b.report(step, format::Purpose::Loss, "$loss", Element::F32);
  b.program.micro_batch = b.state("$micro", Element::I32, {}, Role::Control);
  b.program.micro_batches = b.state("$micros", Element::I32, {}, Role::Control);
  b.report(step, format::Purpose::GradNorm, "$norm", Element::F32, 0.25);
  name(step.hyperparameters, "rate", b.state("$rate", Element::F32, {}, Role::Hyperparameter, 0.5));
  b.report(step, format::Purpose::LossScale, "$scale", Element::F32, 8);
  name(step.outputs, "stream", b.state("$seen", Element::I32, {4}, Role::Report));
  b.report(step, format::Purpose::Skipped, "$skipped", Element::I32);
  b.program.random_stream = b.state("$stream", Element::I32, {4}, Role::Control);
  b.report(step, format::Purpose::Updates, "$updates", Element::I32);
  b.state("average", Element::BF16, {3}, Role::User, 1.5);
  // Three pieces of a transfer, and a part of a fourth.
  b.state("big", Element::F32, {800'000}, Role::User);
  b.state("switches", Element::Bool, {3}, Role::User, 1);
  const int weights = b.state("weights", Element::F32, {256}, Role::Parameter);
  stateNamed(b.program, "$gradient").parameter = weights;
  stateNamed(b.program, "$gradient").step = 0;
}

Buffer part(const Buffer& whole, uint64_t offset) {
  return {0, whole.offset() + offset, whole.size() - offset};
}

} // namespace

format::ProgramT gpuTraining() {
  ToyBuilder b = gpuBuilder();
  b.program.spaces[0]->workspace_bytes = 512;
  format::StepT& step = append(b.program.steps);
  addStates(b, step);

  b.program.initialize = b.entry();
  b.launch("initialize", 256, {b["weights"], b["$stream"]});
  step.count = b.entry();
  b.launch("count", 1, {b.input("ids", Element::I32, {2, 3}), b["$micro"], b["$loss"]});
  step.accumulate = b.entry();
  const Buffer ids = b.input("ids", Element::I32, {2, 3});
  const format::IndexCheckT& check = b.checkIds();
  b.launch("check", 1, {ids, b["$micro"], *check.position, *check.value, b["$fault"]});
  b.launch("accumulate", 256, {ids, b["$micro"], b["$gradient"]});
  b.launch("copy", 16, {b["$stream"], b["$seen"]});
  b.launch("copy", 0, {ids, b["$seen"]});
  step.apply = b.entry();
  b.launch("apply", 256, {b["weights"], b["$gradient"], b["$rate"], b["$micros"], b["$fault"]});

  b.program.predict = b.entry();
  const Buffer flags = b.input("flags", Element::Bool, {8});
  const Buffer swapped = b.output("flags", Element::Bool, {8});
  b.launch("copy", 4, {flags, part(swapped, 4)});
  b.call("copy", 4, {part(flags, 4), swapped});
  return finish(b);
}

format::ProgramT gpuGemm(const ToyGemm& toy) {
  std::string numbers;
  for (const ToyGemm::View& view : {toy.lhs, toy.rhs, toy.out})
    numbers += fmt::format("{}, {}, {}, {}, ", view.offset, view.batchStride, view.rowStride,
                           view.columnStride);
  ToyBuilder b =
      gpuBuilder(fmt::format("#define PRODUCT {}{}, {}, {}\n", numbers, toy.biasOffset,
                             static_cast<int>(toy.operands), static_cast<int>(toy.result)));
  b.program.spaces[0]->workspace_bytes = 1024;
  b.state("bias", toy.result, {ToyGemm::kElements}, Role::User);
  b.state("fallback", Element::F32, {}, Role::User);
  b.state("lhs", toy.operands, {ToyGemm::kElements}, Role::User);
  b.state("result", toy.result, {ToyGemm::kElements}, Role::User);
  b.state("rhs", toy.operands, {ToyGemm::kElements}, Role::User);
  const auto from = [&](const char* state, Element element, int64_t offset) {
    return std::make_unique<Buffer>(part(b[state], offset * elementSize(dtypeOf(element))));
  };
  const auto describe = [&](const char* state, Element element, const ToyGemm::View& view) {
    auto matrices = std::make_unique<format::MatricesT>();
    matrices->buffer = from(state, element, view.offset);
    matrices->element = element;
    matrices->batch_stride = view.batchStride;
    matrices->row_stride = view.rowStride;
    matrices->column_stride = view.columnStride;
    return matrices;
  };

  format::GemmT gemm;
  gemm.batch = toy.batch;
  gemm.rows = ToyGemm::kRows;
  gemm.columns = ToyGemm::kColumns;
  gemm.depth = ToyGemm::kDepth;
  gemm.lhs = describe("lhs", toy.operands, toy.lhs);
  gemm.rhs = describe("rhs", toy.operands, toy.rhs);
  gemm.result = describe("result", toy.result, toy.out);
  if (toy.biasOffset >= 0)
    gemm.bias = from("bias", toy.result, toy.biasOffset);
  gemm.fallback = std::make_unique<format::CallT>(
      b.describeCall("product", toy.batch * ToyGemm::kRows * ToyGemm::kColumns,
                     {b["lhs"], b["rhs"], b["bias"], b["result"], b["fallback"]}));
  b.program.predict = b.entry();
  b.command().action.Set(std::move(gemm));
  return finish(b);
}

} // namespace ingot::test
