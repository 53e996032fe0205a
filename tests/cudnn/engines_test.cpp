// Shows our graphs to the real cuDNN, which needs no GPU to say which engines it has for them.

#include "runtime/cuda/cudnn/engines.h"
#include "tests/codegen/cuda/programs.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <gtest/gtest.h>

namespace ingot::test {
namespace {

using namespace cuda;

/// An H100, under any compute capability.
Descriptor propertiesOf(int capability) {
  const std::string json = fmt::format(
      R"({{"deviceName": "GPU", "deviceVer": {}, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0,
      "multiProcessorCount": 132, "smCountOrigin": 0, "warpSize": 32, "maxCtasPerSM": 32,
      "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": {},
      "reservedSharedMemoryPerBlock": 1024, "oversizedSharedMemoryPerBlock": 0,
      "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "maxThreadsPerBlock": 1024,
      "maxThreadsPerSM": 2048, "maxBlockSize": [1024, 1024, 64],
      "maxGridSize": [2147483647, 65535, 65535], "totalGlobalMem": 85029158912,
      "l2CacheSize": 52428800, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000,
      "memoryBusWidth": 5120, "supportCoopLaunch": 1, "isTccDriver": 0}})",
      10 * capability, capability < 120 ? 232448 : 101376);
  Descriptor properties(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  properties
      .setAll<char>(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                    {json.c_str(), json.size() + 1})
      .finalize();
  return properties;
}

/// Both passes have an engine within the workspace, which takes the program's own strides too.
void expectEngines(const Graph& graph, DType precision, std::initializer_list<int> capabilities) {
  ASSERT_TRUE(dlopen(INGOT_DRIVER_STUB, RTLD_NOW) && dlopen(INGOT_CUDNN, RTLD_NOW)) << dlerror();
  const Program program = compile(graph, onGpu({.precision = precision, .arch = "sm_90"}));
  const format::Program& contents = contentsOf(program);
  int passes = 0;
  for (const format::Command* command :
       *contents.entries()->Get(contents.steps()->Get(0)->accumulate())->commands()) {
    const format::Attention* attention = command->action_as_Attention();
    if (!attention)
      continue;
    ++passes;
    for (const int capability : capabilities) {
      SCOPED_TRACE(fmt::format("pass {} on sm_{}", passes, capability));
      const Descriptor properties = propertiesOf(capability);
      const std::vector<Engine> engines = enginesFor(*attention, {.properties = &properties});
      ASSERT_FALSE(engines.empty());
      const EngineConfig config(*attention, engines.front(), {.properties = &properties});
      const int64_t bytes = config.descriptor().get(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE);
      EXPECT_LE(bytes, attention->workspace()->size());
      // Hopper's best engine takes the most, so nothing is reserved in vain.
      if (capability == 90)
        EXPECT_GE(bytes + 65_KiB, attention->workspace()->size());
    }
  }
  EXPECT_EQ(passes, 2);
}

/// Its gradient is needed, and is of 16 bits, as a weight's is not.
Tensor activation(Graph& graph, const std::string& name, const Shape& shape) {
  return graph.input(name, f32, shape) + graph.root().parameter(name + "_shift", {}, init::zeros());
}

/// Causal, on the parts of one projection.
Graph selfAttention(int64_t batch, int64_t time, int64_t heads, int64_t groups, int64_t size) {
  Graph graph;
  const Tensor all = activation(graph, "all", {batch, time, heads + (2 * groups), size});
  const Tensor out = attention(graph.root() / "attention", slice(all, 2, 0, heads),
                               slice(all, 2, heads, heads + groups),
                               slice(all, 2, heads + groups, all.size(2)), {.causal = true});
  graph.minimize(sum(square(out)), SGD{});
  return graph;
}

TEST(RealCudnn, HasEnginesForGpt2) {
  expectEngines(selfAttention(16, 1024, 12, 12, 64), bf16, {90, 100, 120});
}

TEST(LongRealCudnn, HasEnginesForLlama8bAtTheLargestWorkspace) {
  expectEngines(selfAttention(1, 8192, 32, 8, 128), bf16, {90, 100, 120});
}

TEST(LongRealCudnn, HasEnginesForTheWidestHeadsOnHopper) {
  expectEngines(selfAttention(1, 300, 2, 1, 256), bf16, {90});
}

TEST(LongRealCudnn, HasEnginesForSizesThatFillNoTile) {
  Graph graph;
  const Tensor q = activation(graph, "q", {3, 77, 4, 40});
  const Tensor k = activation(graph, "k", {3, 131, 2, 40});
  const Tensor v = activation(graph, "v", {3, 131, 2, 24});
  const Tensor out = attention(graph.root() / "attention", q, k, v);
  graph.minimize(sum(square(out)), SGD{});
  expectEngines(graph, f16, {90, 100, 120});
}

} // namespace
} // namespace ingot::test
