// A stand-in for libcudnn.so.9 on the simulated GPU: the backend API, for attention.
//
// The heuristic offers an engine that is not deterministic and one that wants too much workspace
// before the one that is good, so every test also tests those guards. INGOT_SIM_CUDNN is a list of
// words, with commas between. These change the library:
//
//   old            its version is 9.1
//   uncreatable    it gives no handle
//
// These change the good engine:
//
//   none           it is not offered
//   unsupported    the heuristic fails
//   unbuildable    its plan cannot be finalized
//   greedy         its plan wants more workspace than its configuration did
//   failing        it cannot be launched
//   wrong          the last head of each result has its sign turned
//   varying        one element's last bit changes from run to run
//   statistics     its log-sum-exp is to the base 2
//
// With `forward`, `backward` or `strided` that holds only for such a pass, or for queries that are
// a part of longer rows. With `spare`, a second good engine follows.

#include "tests/simulated_gpu/cudnn/graph.h"
#include "tests/simulated_gpu/extensions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numbers>

using namespace ingot::sim::cudnn;

namespace {

enum Engine : uint8_t { kRacing, kHungry, kGood, kSpare };
constexpr int64_t kKernel = 7;
constexpr int64_t kHunger = int64_t{1} << 20;

struct Handle {
  CUcontext context;
  CUstream stream = nullptr;
};

thread_local std::string lastError;

template <class Body> cudnnStatus_t answer(const Body& body) {
  try {
    body();
    return CUDNN_STATUS_SUCCESS;
  } catch (const Refusal& refusal) {
    lastError = refusal.reason;
    return refusal.status;
  }
}

template <class Object> Object& behind(void* pointer) {
  require(pointer != nullptr, "a pointer is null");
  return *static_cast<Object*>(pointer);
}

bool isAsked(const std::string& word) {
  const char* words = std::getenv("INGOT_SIM_CUDNN");
  return words && ("," + std::string(words) + ",").find("," + word + ",") != std::string::npos;
}

bool misbehaves(const std::string& word, int64_t engine, const Graph& graph) {
  const Tensor& queries = graph.scoreOperands().front();
  const bool isStrided = queries.strides[2] > queries.sizes[1] * queries.sizes[3];
  return engine == kGood && isAsked(word) &&
         !isAsked(graph.isBackward() ? "forward" : "backward") &&
         (isStrided || !isAsked("strided"));
}

CUcontext currentContext() {
  CUcontext context = nullptr;
  if (cuCtxGetCurrent(&context) != CUDA_SUCCESS || !context)
    throw Refusal{CUDNN_STATUS_NOT_INITIALIZED, "no context is current on this thread"};
  return context;
}

int majorCapability() {
  int major = 0;
  require(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0) ==
              CUDA_SUCCESS,
          "there is no GPU");
  return major;
}

/// What an engine's configuration runs.
struct Config {
  explicit Config(const Descriptor& config)
      : engine(config.child(CUDNN_ATTR_ENGINECFG_ENGINE).word(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)),
        graph(config.child(CUDNN_ATTR_ENGINECFG_ENGINE).child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH)) {}

  bool is(const std::string& word) const { return misbehaves(word, engine, graph); }

  int64_t engine;
  Graph graph;
};

void finalizeEngine(Descriptor& engine) {
  const int64_t index = engine.word(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  require(index >= 0 && index <= kSpare, "there is no such engine");
  std::vector<int64_t>& notes = engine.words[CUDNN_ATTR_ENGINE_NUMERICAL_NOTE];
  notes = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE};
  if (index == kRacing)
    notes.push_back(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
}

void finalizeConfig(Descriptor& descriptor) {
  const Config config(descriptor);
  config.graph.checkAttention(majorCapability());
  requireSupport(descriptor.has(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES), "no kernel is chosen");
  const Descriptor& knob = descriptor.child(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES);
  requireSupport(knob.word(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE) == CUDNN_KNOB_TYPE_KERNEL_CFG &&
                     knob.word(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE) == kKernel,
                 "the engine has no such kernel");
  descriptor.words[CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE] = {
      config.graph.workspaceBytes() + (config.engine == kHungry ? kHunger : 0)};
}

void finalizeHeuristic(Descriptor& heuristic) {
  const Descriptor& whole = heuristic.child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  const Graph graph(whole);
  graph.checkAttention(majorCapability());
  requireSupport(!misbehaves("unsupported", kGood, graph), "INGOT_SIM_CUDNN has 'unsupported'");
  const Descriptor knob = {CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR,
                           true,
                           {{CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, {CUDNN_KNOB_TYPE_KERNEL_CFG}},
                            {CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, {kKernel}}}};
  for (int64_t index = 0; index <= (isAsked("spare") ? kSpare : kGood); ++index) {
    if (misbehaves("none", index, graph))
      continue;
    Descriptor engine = {CUDNN_BACKEND_ENGINE_DESCRIPTOR, true};
    engine.words[CUDNN_ATTR_ENGINE_GLOBAL_INDEX] = {index};
    engine.children[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] = {whole};
    finalizeEngine(engine);
    Descriptor config = {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, true};
    config.children[CUDNN_ATTR_ENGINECFG_ENGINE] = {engine};
    config.children[CUDNN_ATTR_ENGINECFG_KNOB_CHOICES] = {knob};
    finalizeConfig(config);
    heuristic.children[CUDNN_ATTR_ENGINEHEUR_RESULTS].push_back(config);
  }
}

void finalizePlan(Descriptor& plan) {
  const Descriptor& descriptor = plan.child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const Config config(descriptor);
  currentContext();
  if (config.is("unbuildable"))
    throw Refusal{CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED,
                  "INGOT_SIM_CUDNN has 'unbuildable'"};
  plan.words[CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE] = {
      descriptor.word(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE) + (config.is("greedy") ? kHunger : 0)};
}

/// One launch of a plan. Its scalars are those of the moment of the call.
class Run {
public:
  Run(const Descriptor& plan, const Descriptor& pack)
      : config_(plan.child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)),
        workspace_(pack.word(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)),
        workspaceBytes_(plan.word(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)) {
    if (config_.is("failing"))
      throw Refusal{CUDNN_STATUS_EXECUTION_FAILED, "INGOT_SIM_CUDNN has 'failing'"};
    require(workspace_ % 16 == 0 && ingotSimMemory(workspace_, workspaceBytes_),
            "the workspace is misaligned, or is not the GPU's memory");
    const std::vector<int64_t>& ids = pack.words.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const std::vector<int64_t>& pointers = pack.words.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    const std::map<int64_t, Tensor> tensors = config_.graph.arguments();
    require(ids.size() == pointers.size() && ids.size() == tensors.size(),
            "the ids, the pointers and the graph's tensors differ in number");
    for (size_t i = 0; i < ids.size(); ++i) {
      require(tensors.contains(ids[i]) && !memory_.contains(ids[i]),
              "an id is unknown, or comes twice");
      bind(tensors.at(ids[i]), pointers[i]);
    }
  }

  void operator()() const {
    std::memset(ingotSimMemory(workspace_, workspaceBytes_), 0xff, workspaceBytes_);
    static int runs = 0;
    const bool isOdd = ++runs % 2 == 1;
    config_.graph.evaluate(memory_, [&](const Tensor& tensor, std::vector<float>& values) {
      const auto scale = [&](int64_t count, float factor) {
        std::for_each(values.end() - count, values.end(), [&](float& x) { x *= factor; });
      };
      if (!tensor.isHalf() && config_.is("statistics"))
        scale(std::ssize(values), std::numbers::log2e_v<float>);
      if (tensor.isHalf() && config_.is("wrong"))
        scale(tensor.sizes[2] * tensor.sizes[3], -1);
      if (tensor.isHalf() && isOdd && (config_.is("varying") || config_.engine == kRacing))
        scale(1, 1 + (tensor.type == CUDNN_DATA_HALF ? 0x1p-10F : 0x1p-7F));
    });
  }

private:
  void bind(const Tensor& tensor, CUdeviceptr address) {
    if (tensor.isByValue) {
      memory_[tensor.id] = &(scalars_[tensor.id] = behind<float>(std::bit_cast<void*>(address)));
      return;
    }
    require(address % tensor.alignment == 0, "a pointer is less aligned than its tensor says");
    require(address + tensor.bytes() <= workspace_ || address >= workspace_ + workspaceBytes_,
            "a tensor overlaps the workspace");
    memory_[tensor.id] = ingotSimMemory(address, tensor.bytes());
    require(memory_[tensor.id] != nullptr, "a tensor is not in the GPU's memory");
  }

  Config config_;
  CUdeviceptr workspace_;
  size_t workspaceBytes_;
  std::map<int64_t, float> scalars_;
  std::map<int64_t, void*> memory_;
};

} // namespace

// NOLINTBEGIN(readability-identifier-naming): the parameters have the header's names.
extern "C" {

size_t cudnnGetVersion() { return isAsked("old") ? 90100 : 91900; }

const char* cudnnGetErrorString(cudnnStatus_t status) {
  constexpr std::array kCategories = {
      "CUDNN_STATUS_SUCCESS",        "CUDNN_STATUS_NOT_INITIALIZED",
      "CUDNN_STATUS_BAD_PARAM",      "CUDNN_STATUS_NOT_SUPPORTED",
      "CUDNN_STATUS_INTERNAL_ERROR", "CUDNN_STATUS_EXECUTION_FAILED"};
  return kCategories.at(status / 1000);
}

void cudnnGetLastErrorString(char* message, size_t max_size) {
  std::snprintf(message, max_size, "%s", lastError.c_str());
  lastError.clear();
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return answer([&] {
    if (isAsked("uncreatable"))
      throw Refusal{CUDNN_STATUS_NOT_INITIALIZED, "INGOT_SIM_CUDNN has 'uncreatable'"};
    *handle = reinterpret_cast<cudnnHandle_t>(new Handle{currentContext()});
  });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return answer([&] { delete &behind<Handle>(handle); });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
  return answer([&] { behind<Handle>(handle).stream = streamId; });
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t* descriptor) {
  return answer([&] { *descriptor = new Descriptor{descriptorType}; });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return answer([&] { delete &behind<Descriptor>(descriptor); });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t elementCount, const void* arrayOfElements) {
  return answer([&] {
    behind<Descriptor>(descriptor).set(attributeName, attributeType, elementCount, arrayOfElements);
  });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t* elementCount,
                                       void* arrayOfElements) {
  return answer([&] {
    behind<int64_t>(elementCount) =
        behind<Descriptor>(descriptor)
            .get(attributeName, attributeType, requestedElementCount, arrayOfElements);
  });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return answer([&] {
    auto& own = behind<Descriptor>(descriptor);
    require(!own.isFinalized, "a descriptor is finalized twice");
    own.checkComplete();
    if (own.kind == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
      finalizeHeuristic(own);
    else if (own.kind == CUDNN_BACKEND_ENGINE_DESCRIPTOR)
      finalizeEngine(own);
    else if (own.kind == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
      finalizeConfig(own);
    else if (own.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
      finalizePlan(own);
    own.isFinalized = true;
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
  return answer([&] {
    const Handle& own = behind<Handle>(handle);
    require(own.context == currentContext(), "the handle is another context's");
    const auto& plan = behind<Descriptor>(executionPlan);
    const auto& pack = behind<Descriptor>(variantPack);
    require(plan.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR && plan.isFinalized &&
                pack.kind == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR && pack.isFinalized,
            "a run needs a finalized plan and a finalized variant pack");
    const CUresult result = ingotSimEnqueue(
        own.stream, "cudnnBackendExecute", [](void* closure) { (*static_cast<Run*>(closure))(); },
        [](void* closure) { delete static_cast<Run*>(closure); }, new Run(plan, pack));
    if (result != CUDA_SUCCESS)
      throw Refusal{CUDNN_STATUS_EXECUTION_FAILED, "the stream takes no work"};
  });
}
}
// NOLINTEND(readability-identifier-naming)
