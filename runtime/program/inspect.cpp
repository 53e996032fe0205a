#include "runtime/program/reader.h"

#include <ingot/inspect.h>

#include <algorithm>

namespace ingot {

namespace {

std::vector<CodeInfo> codeOf(const format::Program& program) {
  std::vector<CodeInfo> code;
  for (const format::Module* module : items(program.modules())) {
    if (std::ranges::find(code, text(module->arch()), &CodeInfo::arch) != code.end())
      continue;
    CodeInfo& info = code.emplace_back();
    info.machine = text(module->machine());
    info.arch = text(module->arch());
    for (const flatbuffers::String* feature : items(module->features()))
      info.features.push_back(feature->str());
  }
  return code;
}

} // namespace

ProgramInfo inspect(const Program& program) {
  const format::Program& root = rootOf(program);
  const bool isOnGpu = root.spaces()->Get(0)->device() == format::DeviceKind::Cuda;
  ProgramInfo info = {.version = static_cast<int>(root.version()),
                      .device = isOnGpu ? "cuda" : "cpu",
                      .code = codeOf(root),
                      .ranks = static_cast<int>(root.ranks())};
  if (const format::RankGroup* group = root.data_ranks())
    info.dataRanks = static_cast<int>(group->size());

  if (items(root.steps()).size() > 0) {
    for (const format::NamedState* named : items(root.steps()->Get(0)->hyperparameters()))
      info.hyperparameters.emplace(text(named->name()), root.states()->Get(named->state())->fill());
  }
  for (const format::Entry* entry : items(root.entries())) {
    for (const format::IndexCheck* check : items(entry->checks())) {
      if (text(check->input()).empty() || check->limit() == 0)
        continue;
      int64_t& limit = info.indexLimits.emplace(text(check->input()), check->limit()).first->second;
      limit = std::min(limit, check->limit());
    }
  }
  return info;
}

} // namespace ingot
