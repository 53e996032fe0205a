// Builds programs by hand.
#pragma once

#include "runtime/base/elements.h"
#include "runtime/program/reader.h"
#include "tests/runtime/toy_program.h"

#include <algorithm>

namespace ingot::test {

template <class Table> Table& append(std::vector<std::unique_ptr<Table>>& list) {
  return *list.emplace_back(std::make_unique<Table>());
}

/// Lays buffers out one after another, so all states must come before the first transient.
class ToyBuilder {
public:
  using Buffer = format::Buffer;
  using Element = format::Element;
  using Role = format::Role;

  explicit ToyBuilder(format::ModuleT module)
      : device_(module.device),
        alignment_(device_ == format::DeviceKind::Cuda ? format::kCudaAlignment
                                                       : format::kAlignment) {
    program.version = format::kVersion;
    append(program.spaces).device = device_;
    append(program.modules) = std::move(module);
    append(program.works).kind = "loop";
    format::LocationT& location = append(program.locations);
    location.file = "toy.cpp";
    location.line = 12;
  }

  Buffer allocate(uint64_t size) {
    const uint64_t offset = (end_ + alignment_ - 1) & -alignment_;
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

  void report(format::StepT& step, format::Purpose purpose, const char* name, Element element,
              double fill = 0) {
    append(step.reports).state = state(name, element, {}, Role::Report, fill);
    program.states.back()->purpose = purpose;
  }

  Buffer operator[](std::string_view state) { return *stateNamed(program, state).tensor->buffer; }

  /// Starts an entry, to which the next ones add. Returns its index.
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

  format::CommandT& command() {
    format::CommandT& command = append(program.entries.back()->commands);
    command.device = device_;
    return command;
  }

  format::CallT describeCall(const char* kernel, uint64_t tasks, std::vector<Buffer> arguments) {
    format::CallT call;
    call.kernel = std::ranges::find(program.kernels, kernel, &format::KernelT::name) -
                  program.kernels.begin();
    call.tasks = tasks;
    call.work = 0;
    call.arguments = std::move(arguments);
    if (call.kernel == program.kernels.size())
      append(program.kernels).name = kernel;
    return call;
  }

  /// Adds to the latest launch.
  void call(const char* kernel, uint64_t tasks, std::vector<Buffer> arguments) {
    append(program.entries.back()->commands.back()->action.AsLaunch()->calls) =
        describeCall(kernel, tasks, std::move(arguments));
  }
  void launch(const char* kernel, uint64_t tasks, std::vector<Buffer> arguments) {
    command().action.Set(format::LaunchT());
    call(kernel, tasks, std::move(arguments));
  }

  /// Adds a check of the input "ids" [2,3] against the limit 256.
  format::IndexCheckT& checkIds() {
    format::IndexCheckT& check = append(program.entries.back()->checks);
    check.position = std::make_unique<Buffer>(allocate(4));
    check.value = std::make_unique<Buffer>(allocate(4));
    check.input = "ids";
    check.shape = {2, 3};
    check.limit = 256;
    return check;
  }

  format::ProgramT program;

private:
  format::DeviceKind device_;
  uint64_t alignment_;
  uint64_t end_ = 0;
};

inline void name(std::vector<std::unique_ptr<format::NamedStateT>>& list, const char* name,
                 int state) {
  format::NamedStateT& named = append(list);
  named.name = name;
  named.state = state;
}

} // namespace ingot::test
