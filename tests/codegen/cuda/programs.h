// Small steps that the tests of the CUDA back end share.
#pragma once

#include "runtime/format/format.h"

#include <ingot/ingot.h>

namespace ingot::test {

inline CompileOptions onGpu(CompileOptions options = {}) {
  options.device = DeviceKind::cuda;
  if (options.arch.empty())
    options.arch = "sm_80";
  return options;
}

inline Graph gptTraining(const models::GptConfig& config) {
  Graph graph;
  const Tensor ids = graph.input("ids", i32, {config.batch, config.seq});
  const Tensor labels = graph.input("labels", i32, {config.batch, config.seq});
  graph.minimize(crossEntropy(models::gpt(graph.root(), ids, config), labels), AdamW{.clip = 1});
  return graph;
}

inline const format::Program& contentsOf(const Program& program) {
  return *format::GetProgram(program.bytes().data());
}

} // namespace ingot::test
