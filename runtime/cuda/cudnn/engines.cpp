#include "runtime/cuda/cudnn/engines.h"

#include <fmt/core.h>

#include <utility>

namespace ingot::cuda {

namespace {

constexpr size_t kMostOffers = 8;
constexpr size_t kMostKnobs = 128;
constexpr size_t kMostNotes = 64;

/// The strides of [batch, time, heads, size].
std::vector<AttentionTensor> denseTensorsOf(const format::Attention& attention) {
  std::vector<AttentionTensor> tensors = tensorsOf(attention);
  for (auto& [buffer, element, sizes, strides] : tensors) {
    if (element != format::Element::F32)
      strides = {sizes[2] * sizes[1] * sizes[3], sizes[3], sizes[1] * sizes[3], 1};
  }
  return tensors;
}

bool isDeterministic(const Descriptor& engine) {
  std::array<int32_t, kMostNotes> notes = {};
  const size_t count =
      engine.getAll<int32_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes);
  return std::ranges::count(std::span(notes).first(count), CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) ==
         0;
}

bool fitsWorkspace(int64_t bytes, const format::Attention& attention) {
  return std::cmp_less_equal(bytes, attention.workspace()->size());
}

} // namespace

std::string Engine::name() const {
  std::string text = fmt::format("engine {}", index);
  for (const auto& [knob, value] : knobs)
    text += fmt::format(" k{}={}", knob, value);
  return text;
}

std::vector<Engine> enginesFor(const format::Attention& attention, const CudnnDevice& device) {
  const AttentionGraph graph(attention, denseTensorsOf(attention), device.handle);
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph.descriptor())
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A);
  if (device.properties)
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *device.properties);

  std::vector<Engine> engines;
  for (const Descriptor& offer : heuristic.finalize().getDescriptors(
           CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostOffers)) {
    const std::vector<Descriptor> own =
        offer.getDescriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
    if (own.empty() || !isDeterministic(own.front()) ||
        !fitsWorkspace(offer.get(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE), attention))
      continue;
    Engine& engine = engines.emplace_back();
    engine.index = own.front().get(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    for (const Descriptor& knob : offer.getDescriptors(
             CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, kMostKnobs))
      engine.knobs[knob.get<int32_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE)] =
          knob.get(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
  }
  return engines;
}

EngineConfig::EngineConfig(const format::Attention& attention, const Engine& engine,
                           const CudnnDevice& device)
    : graph_(attention, tensorsOf(attention), device.handle) {
  engine_.set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph_.descriptor())
      .set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, engine.index);
  if (device.properties)
    engine_.set(CUDNN_ATTR_ENGINE_DEVICEPROP, *device.properties);
  config_.set(CUDNN_ATTR_ENGINECFG_ENGINE, engine_.finalize());

  std::vector<cudnnBackendDescriptor_t> choices;
  choices.reserve(engine.knobs.size());
  for (const auto& [knob, value] : engine.knobs)
    choices.push_back(knobs_.emplace_back(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
                          .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, knob)
                          .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, value)
                          .finalize()
                          .handle());
  if (!choices.empty())
    config_.setAll<cudnnBackendDescriptor_t>(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                                             CUDNN_TYPE_BACKEND_DESCRIPTOR, choices);
  config_.finalize();
}

ExecutionPlan::ExecutionPlan(const format::Attention& attention, const Engine& engine,
                             cudnnHandle_t handle)
    : handle_(handle), config_(attention, engine, {handle}) {
  plan_.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config_.descriptor()).finalize();
  // A run is not told the size of its workspace.
  if (const int64_t bytes = plan_.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
      !fitsWorkspace(bytes, attention))
    throw CudnnRefusal(fmt::format("cuDNN wants a workspace of {} bytes, and the plan has {}",
                                   bytes, attention.workspace()->size()));
}

void ExecutionPlan::execute(std::span<void* const> addresses, void* workspace) const {
  const Descriptor arguments = config_.graph().bind(addresses, workspace);
  requireOfCudnn(cudnn().execute.attempt(handle_, plan_.handle(), arguments.handle()));
}

} // namespace ingot::cuda
