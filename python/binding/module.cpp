#include "python/binding/binding.h"

#include <ingot/arrays.h>

namespace ingot::python {
namespace {

using namespace nb::literals;

void bindErrors(nb::module_& module) {
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<InputError> input(module, "InputError",
                                        nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  const nb::exception<DamageError> damage(module, "DamageError", input);
  const nb::exception<DivergenceError> divergence(module, "DivergenceError", error);
}

/// A class whose attributes are the given members of a struct, which its `repr` shows.
template <class Struct, class... Types>
void bindRecord(nb::module_& module, const char* name,
                std::pair<const char*, Types Struct::*>... members) {
  nb::class_<Struct> record(module, name);
  (record.def_ro(members.first, members.second), ...);
  record.def("__repr__", [name, names = std::vector{members.first...}](nb::handle_t<Struct> self) {
    std::string text;
    for (const char* member : names)
      text += fmt::format("{}{}={}", text.empty() ? "" : ", ", member,
                          nb::repr(self.attr(member)).c_str());
    return fmt::format("{}({})", name, text);
  });
}

void bindRecords(nb::module_& module) {
  using std::pair;
  bindRecord(module, "StepResult", pair{"step", &StepResult::step}, pair{"loss", &StepResult::loss},
             pair{"grad_norm", &StepResult::gradNorm}, pair{"lr", &StepResult::rate},
             pair{"loss_scale", &StepResult::lossScale}, pair{"skipped", &StepResult::skipped});
  bindRecord(module, "Evaluation", pair{"loss", &Evaluation::loss},
             pair{"count", &Evaluation::count});
  bindRecord(module, "Checkpoint", pair{"path", &CheckpointInfo::path},
             pair{"step", &CheckpointInfo::step}, pair{"metadata", &CheckpointInfo::metadata});
  bindRecord(module, "Plan", pair{"parameters", &Plan::parameters},
             pair{"peak_bytes", &Plan::peakBytes}, pair{"state_bytes", &Plan::stateBytes},
             pair{"activation_bytes", &Plan::activationBytes}, pair{"flops", &Plan::flops},
             pair{"decisions", &Plan::decisions});
}

std::map<std::string, Shape> shapesOf(const std::vector<TensorInfo>& tensors) {
  std::map<std::string, Shape> shapes;
  for (const TensorInfo& tensor : tensors)
    shapes[tensor.name] = tensor.shape;
  return shapes;
}

void bindProgram(nb::module_& module) {
  const nb::call_guard<WithoutLock> unlocked;
  nb::class_<Program>(module, "Program")
      .def_static("load", &Program::load, "path"_a, unlocked)
      .def("save", &Program::save, "path"_a, unlocked)
      .def(
          "plan", [](const Program& program, int threads) { return program.plan({threads}); },
          "threads"_a = 0)
      .def_prop_ro("metadata", &Program::metadata)
      .def_prop_ro("data_ranks", &Program::dataRanks)
      .def_prop_ro("inputs", [](const Program& program) { return shapesOf(program.inputs()); })
      .def_prop_ro("outputs",
                   [](const Program& program) { return shapesOf(predictionsOf(program)); });
}

} // namespace
} // namespace ingot::python

// NOLINTNEXTLINE(readability-identifier-naming,performance-unnecessary-value-param): nanobind's.
NB_MODULE(_core, module) {
  using namespace ingot::python;
  // It would print at exit for each trainer that a daemon thread or a traceback still holds.
  nb::set_leak_warnings(false);
  module.attr("version") = INGOT_VERSION;
  module.def("rank", &ingot::thisRank);
  module.def("world_size", &ingot::rankCount);
  bindErrors(module);
  bindRecords(module);
  bindProgram(module);
  bindCompiler(module);
  bindTrainer(module);
}
