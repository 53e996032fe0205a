#include "python/binding/binding.h"
#include "training/run/layout.h"

#include <ingot/compile.h>
#include <ingot/import.h>
#include <ingot/layout.h>
#include <ingot/model_metadata.h>
#include <ingot/stop.h>

#include <future>
#include <thread>

namespace ingot::python {
namespace {

using namespace nb::literals;
namespace fs = std::filesystem;

/// Compiles on another thread, since Python handles signals only on its main one. If a handler
/// raises, as that of Ctrl-C does, the compiler stops.
Program compileUntilInterrupted(const Graph& graph, const CompileOptions& options) {
  constexpr std::chrono::milliseconds kBetweenChecks(20);
  std::vector<std::string> warnings;
  std::packaged_task<Program(std::stop_token)> task([&](std::stop_token token) {
    const StopScope stop(std::move(token));
    const HeldWarnings held(warnings);
    return compile(graph, options);
  });
  std::future<Program> program = task.get_future();
  const std::jthread compiler(std::move(task));
  for (bool isDone = false; !isDone;) {
    runUnlocked([&] { isDone = program.wait_for(kBetweenChecks) == std::future_status::ready; });
    if (PyErr_CheckSignals() != 0)
      throw nb::python_error();
  }
  issue(warnings);
  return program.get();
}

/// An archive in a graph of its own, which can be compiled once.
class Import {
public:
  Import(const fs::path& archive, const std::optional<fs::path>& evaluation,
         bool hasDistinctTensors) {
    const ImportOptions options = {.evaluation = evaluation.value_or(""),
                                   .hasDistinctTensors = hasDistinctTensors};
    runUnlocked([&] { module_ = importModule(graph_, archive, options); });
  }

  std::vector<std::string> inputs() const {
    std::vector<std::string> names(module_.inputs.size());
    std::ranges::transform(module_.inputs, names.begin(), &TensorInfo::name);
    return names;
  }
  size_t outputs() const { return module_.outputs.size(); }
  /// What the search for a layout has to say; empty without one.
  const std::string& choice() const { return choice_; }

  Program compile(const Optimizer* optimizer, const std::map<size_t, std::string>& predictions,
                  const Flags& flags, Metadata metadata) {
    if (optimizer)
      graph_.minimize(module_.loss(), *optimizer);
    for (const auto& [position, name] : predictions)
      graph_.output(name, module_.outputs.at(position));
    RunOptions run = optionsOf(flags);
    runUnlocked([&] { measureGpus(run); });
    CompileOptions options = run.compileHere();
    if (options.autoLayout)
      options.autoLayout->onChoice = [this](const LayoutChoice& own) { choice_ = toString(own); };
    options.metadata.merge(metadata);
    options.metadata.merge(module_.metadata);
    return compileUntilInterrupted(graph_, options);
  }

private:
  Graph graph_;
  ImportedModule module_;
  std::string choice_;
};

void bindOptimizers(nb::module_& module) {
  const nb::class_<Optimizer> optimizer(module, "Optimizer");
  module.def(
      "sgd",
      [](double rate, double momentum, double decay, bool decayVectors, double clip) -> Optimizer {
        return SGD{rate, momentum, decay, decayVectors, clip};
      },
      "lr"_a, "momentum"_a, "weight_decay"_a, "decay_vectors"_a, "clip"_a);
  module.def(
      "adamw",
      [](double rate, std::pair<double, double> betas, double epsilon, double decay,
         bool decayVectors, double clip) -> Optimizer {
        return AdamW{rate, betas.first, betas.second, epsilon, decay, decayVectors, clip};
      },
      "lr"_a, "betas"_a, "eps"_a, "weight_decay"_a, "decay_vectors"_a, "clip"_a);
  module.def(
      "muon",
      [](double rate, double momentum, double decay, double clip) -> Optimizer {
        return Muon{.rate = rate, .momentum = momentum, .weightDecay = decay, .clip = clip};
      },
      "lr"_a, "momentum"_a, "weight_decay"_a, "clip"_a);
}

} // namespace

void bindCompiler(nb::module_& module) {
  bindOptimizers(module);
  module.attr("NO_EVALUATION") = kNoEvaluationKey;
  module.attr("CHOSEN_LAYOUT") = kChosenLayoutKey;
  module.def("check_flags", [](const Flags& flags) { optionsOf(flags).compileHere(); }, "flags"_a);
  nb::class_<Import>(module, "Import")
      .def(nb::init<const fs::path&, const std::optional<fs::path>&, bool>(), "archive"_a,
           "evaluation"_a.none(), "has_distinct_tensors"_a)
      .def_prop_ro("inputs", &Import::inputs)
      .def_prop_ro("outputs", &Import::outputs)
      .def_prop_ro("choice", &Import::choice)
      .def("compile", &Import::compile, "optimizer"_a.none(), "predictions"_a, "flags"_a,
           "metadata"_a);
}

} // namespace ingot::python
