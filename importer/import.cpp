#include "importer/calls/op.h"
#include "importer/forward.h"
#include "importer/identities.h"
#include "runtime/base/refuse.h"

#include <ingot/import.h>
#include <ingot/model_metadata.h>
#include <ingot/ops.h>
#include <ingot/state.h>

#include <algorithm>

namespace ingot {

using namespace importer;

namespace {

constexpr Op kInput{"input"};

std::vector<TensorInfo> inputsOf(const pt2::Archive& archive, const ExportedProgram& program) {
  std::vector<TensorInfo> inputs;
  for (const ExportedProgram::Input& input : program.inputs) {
    if (input.role != ExportedProgram::Role::input)
      continue;
    try {
      const pt2::TensorMeta meta = program.graph.metaOf(input.name);
      inputs.push_back({.name = input.name, .dtype = pt2::dtypeOf(meta.type), .shape = meta.shape});
    } catch (const InputError& error) {
      refuse("{}: the input '{}': {}", archive.file().filename().string(), input.name,
             error.what());
    }
  }
  return inputs;
}

Value declareInput(Graph& graph, Context& context, const TensorInfo& input) {
  const Value value = context.adopt(kInput, graph.input(input.name, input.dtype, input.shape));
  context.calls.back().dependsOnInputs = true;
  context.calls.back().mayHaveGradient = true;
  return value;
}

/// x. A step assigns the states that its loss depends on in either mode, and no mode reads these
/// through this choice: so a count of batches, which nothing else reads, is kept too.
Tensor dependingOn(const Scope& root, const Tensor& x,
                   const std::vector<Forward::Update>& updates) {
  if (updates.empty() || x.dtype() != f32)
    return x;
  Tensor all = x;
  for (const Forward::Update& update : updates)
    all = all + sum(cast(update.state.stored(), f32));
  return where(root.training(), x, where(root.training(), all, x));
}

/// Makes evaluation follow the other export, and says why it cannot.
std::string addEvaluation(Context& context, Weights& weights, const pt2::Archive& archive,
                          const std::map<std::string, Value>& inputs, ImportedModule& module) {
  const std::string file = archive.file().filename().string();
  const ExportedProgram program(archive);
  const auto isAlike = [](const TensorInfo& a, const TensorInfo& b) {
    return a.name == b.name && a.dtype == b.dtype && a.shape == b.shape;
  };
  if (!std::ranges::equal(inputsOf(archive, program), module.inputs, isAlike))
    refuse("{}: the export for evaluation must have the inputs of {}, in the same shapes", file,
           module.file.filename().string());
  for (const pt2::StoredTensor& tensor : archive.tensors())
    if (tensor.isInStateDict && elementCount(tensor.shape) > 0 && !weights.isDeclared(tensor))
      refuse("{}: the export for evaluation has '{}', which {} lacks", file, tensor.name,
             module.file.filename().string());

  const Forward forward = traceForward(context, weights, archive, program, inputs);
  const CallSite site(program.lastLine());
  for (size_t i = 0; i < module.outputs.size(); ++i) {
    Tensor& output = module.outputs[i];
    if (i >= forward.tensors.size() || output.shape() != forward.tensors[i].shape() ||
        output.dtype() != forward.tensors[i].dtype()) {
      if (i == 0)
        refuse("{}: the export for evaluation has another first output than {}", file,
               module.file.filename().string());
      module.outputs.resize(i);
      break;
    }
    output = where(context.root.training(), output, forward.tensors[i]);
  }
  return whyNotForEvaluation(forward);
}

} // namespace

Tensor ImportedModule::loss() const {
  if (outputs.empty() || outputs[0].dtype() != f32 || elementCount(outputs[0].shape()) != 1)
    refuse("{}: the module's first output must be its loss, a scalar, but it is {}; export a "
           "module whose `forward` takes the targets too, and returns the loss",
           file.filename().string(),
           outputs.empty()
               ? "no tensor"
               : fmt::format("{} {}", toString(outputs[0].dtype()), toString(outputs[0].shape())));
  return outputs[0].rank() == 0 ? outputs[0] : reshape(outputs[0], {});
}

ImportedModule importModule(Graph& graph, const std::filesystem::path& archive,
                            const ImportOptions& options) {
  const pt2::Archive training(archive);
  const ExportedProgram program(training);
  Context context(graph.root());
  Weights weights(graph, context);
  ImportedModule module{.file = archive,
                        .inputs = inputsOf(training, program),
                        .metadata = training.stateDictMetadata()};
  std::map<std::string, Value> inputs;
  for (const TensorInfo& input : module.inputs) {
    const CallSite site(program.firstLine());
    inputs[input.name] = declareInput(graph, context, input);
  }

  if (!options.hasDistinctTensors) {
    const CallSite site(program.firstLine());
    refuseCopiedParameters(training, program);
    checkMergedInputs(context, program, module.inputs, inputs);
  }
  const Forward forward = traceForward(context, weights, training, program, inputs);
  module.outputs = forward.tensors;
  const std::string reason =
      options.evaluation.empty()
          ? whyOnlyForTraining(forward)
          : addEvaluation(context, weights, pt2::Archive(options.evaluation), inputs, module);
  if (!reason.empty())
    module.metadata[kNoEvaluationKey] = reason;

  const CallSite site(program.lastLine());
  for (const Forward::Update& update : forward.updates)
    assignInSteps(update.state.stored(), update.value.whole());
  for (Tensor& output : module.outputs)
    output = dependingOn(context.root, output, forward.updates);
  return module;
}

} // namespace ingot
