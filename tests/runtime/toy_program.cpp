#include "tests/runtime/toy_program.h"

#include "tests/runtime/toy_builder.h"

#include <sys/utsname.h>

#include <fstream>
#include <iterator>

namespace ingot::test {

namespace {

using format::Buffer;
using format::Element;
using format::Role;

ToyBuilder cpuBuilder() {
  utsname host = {};
  uname(&host);
  std::ifstream image(INGOT_TOY_KERNELS, std::ios::binary);
  format::ModuleT module;
  module.machine = host.machine;
  module.arch = "toy";
  module.image.assign(std::istreambuf_iterator<char>(image), {});
  ToyBuilder builder(std::move(module));
  builder.program.spaces[0]->scratch_bytes = 2 * format::kAlignment;
  return builder;
}

void addStates(ToyBuilder& b, format::StepT& step) {
  name(step.hyperparameters, "beta1", b.state("$beta1", Element::F32, {}, Role::Hyperparameter));
  b.report(step, format::Purpose::GradientDivisor, "$divisor", Element::F32);
  name(step.gradients, "weights", b.state("$gradient", Element::F32, {256}, Role::Gradient));
  b.state("$limit", Element::I32, {}, Role::Control);
  b.report(step, format::Purpose::Loss, "$loss", Element::F32);
  b.program.micro_batch = b.state("$micro", Element::I32, {}, Role::Control);
  b.program.micro_batches = b.state("$micros", Element::I32, {}, Role::Control);
  b.report(step, format::Purpose::GradNorm, "$norm", Element::F32, 0.1);
  name(step.hyperparameters, "rate", b.state("$rate", Element::F32, {}, Role::Hyperparameter, 0.5));
  b.report(step, format::Purpose::LossScale, "$scale", Element::F32, 1);
  name(step.outputs, "stream", b.state("$seen", Element::I32, {4}, Role::Report));
  b.report(step, format::Purpose::Skipped, "$skipped", Element::I32);
  b.program.random_stream = b.state("$stream", Element::I32, {4}, Role::Control);
  b.report(step, format::Purpose::Updates, "$updates", Element::I32);
  b.state("average", Element::BF16, {3}, Role::User, 1.5);
  b.state("frozen", Element::F32, {2}, Role::Parameter, 7);
  const int weights = b.state("weights", Element::F32, {256}, Role::Parameter);
  stateNamed(b.program, "$gradient").parameter = weights;
  stateNamed(b.program, "$gradient").step = 0;

  format::ConstantT& limit = append(b.program.constants);
  limit.buffer = std::make_unique<Buffer>(b["$limit"]);
  limit.bytes = {0, 1, 0, 0};
}

int addAccumulate(ToyBuilder& b) {
  const int entry = b.entry(/*flops=*/100);
  const Buffer ids = b.input("ids", Element::I32, {2, 3});
  const format::IndexCheckT& check = b.checkIds();
  b.launch("checkIds", 1, {ids, b["$limit"], *check.position, *check.value});
  b.launch("accumulate", 256, {ids, b["$micro"], b["$gradient"]});
  b.call("copy", 0, {ids, b["$seen"]});
  b.call("copy", 16, {b["$stream"], b["$seen"]});
  return entry;
}

} // namespace

format::ProgramT toyTraining() {
  ToyBuilder b = cpuBuilder();
  format::StepT& step = append(b.program.steps);
  step.name = "train";
  format::GroupT& group = append(step.groups);
  group.name = "default";
  group.parameters = {"weights"};
  group.rate_scale = 4;
  group.weight_decay = 0.25;
  append(step.groups).name = "fp32";
  addStates(b, step);

  b.program.initialize = b.entry();
  b.launch("initialize", 256, {b["weights"], b["$stream"]});
  step.accumulate = addAccumulate(b);
  step.apply = b.entry(/*flops=*/7);
  b.launch("apply", 1,
           {b["weights"], b["$gradient"], b["$rate"], b["$micros"], b["$loss"], b["$divisor"],
            b["$skipped"], b["$updates"]});
  step.evaluate = b.entry();
  b.launch("evaluate", 1,
           {b.input("labels", Element::I32, {2, 3}), b.output("loss", Element::F32, {}),
            b.output("count", Element::F32, {})});
  return std::move(b.program);
}

format::ProgramT toySampling() {
  ToyBuilder b = cpuBuilder();
  b.program.predict = b.entry(/*flops=*/9);
  b.launch("predict", 4,
           {b.input("ids", Element::I32, {1, 4}), b.output("logits", Element::F32, {1, 4, 256})});
  return std::move(b.program);
}

format::ProgramT toyInputs() {
  ToyBuilder b = cpuBuilder();
  b.entry();
  b.input("x", Element::F32, {4, 2});
  b.input("y", Element::I32, {4});
  b.input("mask", Element::F32, {4});
  b.program.predict = b.entry();
  b.launch("copy", 5000,
           {b.input("flags", Element::Bool, {5000}), b.output("flags", Element::Bool, {5000})});
  return std::move(b.program);
}

} // namespace ingot::test
