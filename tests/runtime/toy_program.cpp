#include "tests/runtime/toy_program.h"

#include "runtime/elements.h"
#include "runtime/program/reader.h"

#include <sys/utsname.h>

#include <algorithm>
#include <fstream>
#include <iterator>

namespace ingot::test {

namespace {

using format::Buffer;
using format::Element;
using format::Role;

template <class Table> Table& append(std::vector<std::unique_ptr<Table>>& list) {
  return *list.emplace_back(std::make_unique<Table>());
}

/// Lays buffers out one after another, so all states must come before the first transient.
class Builder {
public:
  Builder() {
    program.version = format::kVersion;
    append(program.spaces).scratch_bytes = 2 * format::kAlignment;
    utsname host = {};
    uname(&host);
    std::ifstream image(INGOT_TOY_KERNELS, std::ios::binary);
    format::ModuleT& module = append(program.modules);
    module.machine = host.machine;
    module.arch = "toy";
    module.image.assign(std::istreambuf_iterator<char>(image), {});
    format::LocationT& location = append(program.locations);
    location.file = "toy.cpp";
    location.line = 12;
  }

  Buffer allocate(uint64_t size) {
    const uint64_t offset = (end_ + format::kAlignment - 1) & -format::kAlignment;
    end_ = offset + size;
    program.spaces[0]->transient_bytes = end_ - program.spaces[0]->state_bytes;
    return {0, offset, size};
  }

  Buffer tensor(format::TensorT& tensor, const char* name, Element element, const Shape& shape) {
    tensor.name = name;
    tensor.element = element;
    tensor.shape = shape;
    tensor.buffer =
        std::make_unique<Buffer>(allocate(elementCount(shape) * elementSize(dtypeOf(element))));
    return *tensor.buffer;
  }

  /// States must be added in the order of their names. Returns the index.
  int state(const char* name, Element element, const Shape& shape, Role role, double fill = 0) {
    format::StateT& state = append(program.states);
    state.tensor = std::make_unique<format::TensorT>();
    state.role = role;
    state.fill = fill;
    tensor(*state.tensor, name, element, shape);
    program.spaces[0]->state_bytes = end_;
    program.spaces[0]->transient_bytes = 0;
    return static_cast<int>(program.states.size()) - 1;
  }

  Buffer operator[](std::string_view state) { return *stateNamed(program, state).tensor->buffer; }

  /// Starts an entry, to which the next three add. Returns its index.
  int entry(uint64_t flops = 0) {
    append(program.entries).flops = flops;
    return static_cast<int>(program.entries.size()) - 1;
  }
  Buffer input(const char* name, Element element, const Shape& shape) {
    return tensor(append(program.entries.back()->inputs), name, element, shape);
  }
  Buffer output(const char* name, Element element, const Shape& shape) {
    return tensor(append(program.entries.back()->outputs), name, element, shape);
  }

  /// Adds to the latest launch.
  void call(const char* kernel, uint64_t tasks, std::vector<Buffer> arguments) {
    format::CallT& call = append(program.entries.back()->commands.back()->action.AsLaunch()->calls);
    call.kernel = program.kernels.size();
    call.tasks = tasks;
    call.arguments = std::move(arguments);
    append(program.kernels).name = kernel;
  }
  void launch(const char* kernel, uint64_t tasks, std::vector<Buffer> arguments) {
    append(program.entries.back()->commands).action.Set(format::LaunchT());
    call(kernel, tasks, std::move(arguments));
  }

  format::ProgramT program;

private:
  uint64_t end_ = 0;
};

void name(std::vector<std::unique_ptr<format::NamedStateT>>& list, const char* name, int state) {
  format::NamedStateT& named = append(list);
  named.name = name;
  named.state = state;
}

void addStates(Builder& b, format::StepT& step) {
  name(step.hyperparameters, "beta1", b.state("$beta1", Element::F32, {}, Role::Hyperparameter));
  name(step.reports, "gradient_divisor", b.state("$divisor", Element::F32, {}, Role::Report));
  name(step.gradients, "weights", b.state("$gradient", Element::F32, {256}, Role::Gradient));
  b.state("$limit", Element::I32, {}, Role::Control);
  name(step.reports, "loss", b.state("$loss", Element::F32, {}, Role::Report));
  b.program.micro_batch = b.state("$micro", Element::I32, {}, Role::Control);
  b.program.micro_batches = b.state("$micros", Element::I32, {}, Role::Control);
  name(step.reports, "grad_norm", b.state("$norm", Element::F32, {}, Role::Report, 0.1));
  name(step.hyperparameters, "rate", b.state("$rate", Element::F32, {}, Role::Hyperparameter, 0.5));
  name(step.reports, "loss_scale", b.state("$scale", Element::F32, {}, Role::Report, 1));
  name(step.outputs, "stream", b.state("$seen", Element::I32, {4}, Role::Report));
  name(step.reports, "skipped", b.state("$skipped", Element::I32, {}, Role::Report));
  b.program.random_stream = b.state("$stream", Element::I32, {4}, Role::Control);
  name(step.reports, "updates", b.state("$updates", Element::I32, {}, Role::Report));
  b.state("average", Element::BF16, {3}, Role::User, 1.5);
  b.state("frozen", Element::F32, {2}, Role::Parameter, 7);
  b.state("weights", Element::F32, {256}, Role::Parameter);

  format::ConstantT& limit = append(b.program.constants);
  limit.buffer = std::make_unique<Buffer>(b["$limit"]);
  limit.bytes = {0, 1, 0, 0};
}

int addAccumulate(Builder& b) {
  const int entry = b.entry(/*flops=*/100);
  const Buffer ids = b.input("ids", Element::I32, {2, 3});
  format::IndexCheckT& check = append(b.program.entries.back()->checks);
  check.position = std::make_unique<Buffer>(b.allocate(4));
  check.value = std::make_unique<Buffer>(b.allocate(4));
  check.input = "ids";
  check.shape = {2, 3};
  check.limit = 256;
  b.launch("checkIds", 1, {ids, b["$limit"], *check.position, *check.value});
  b.launch("accumulate", 256, {ids, b["$micro"], b["$gradient"]});
  b.call("copy", 0, {ids, b["$seen"]});
  b.call("copy", 16, {b["$stream"], b["$seen"]});
  return entry;
}

} // namespace

format::ProgramT toyTraining() {
  Builder b;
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
  Builder b;
  b.program.predict = b.entry(/*flops=*/9);
  b.launch("predict", 4,
           {b.input("ids", Element::I32, {1, 4}), b.output("logits", Element::F32, {1, 4, 256})});
  return std::move(b.program);
}

format::ProgramT toyInputs() {
  Builder b;
  b.entry();
  b.input("x", Element::F32, {4, 2});
  b.input("y", Element::I32, {4});
  b.input("mask", Element::F32, {4});
  b.program.predict = b.entry();
  b.launch("copy", 5000,
           {b.input("flags", Element::Bool, {5000}), b.output("flags", Element::Bool, {5000})});
  return std::move(b.program);
}

format::StateT& stateNamed(format::ProgramT& program, std::string_view name) {
  return **std::ranges::find_if(program.states,
                                [&](const auto& state) { return state->tensor->name == name; });
}

std::vector<uint8_t> serialize(const format::ProgramT& program) {
  flatbuffers::FlatBufferBuilder builder;
  format::FinishProgramBuffer(builder, format::Program::Pack(builder, &program));
  return {builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()};
}

} // namespace ingot::test
