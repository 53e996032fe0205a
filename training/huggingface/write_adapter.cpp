// An export of the adapters alone: a folder that PEFT loads.

#include "runtime/base/output.h"
#include "runtime/base/refuse.h"
#include "training/huggingface/peft_config.h"
#include "training/huggingface/stored_adapters.h"
#include "training/huggingface/write_folder.h"

#include <algorithm>
#include <set>

namespace ingot::huggingface {

namespace {

/// A module, and the stored adapter that has its rows.
struct Adapted {
  const LinearModule* module;
  const Adapter* adapter;
};

/// The projections of a layer that share an A each get a copy of it.
std::vector<Adapted> pairUp(const std::vector<LinearModule>& modules,
                            const std::vector<Adapter>& adapters) {
  std::vector<Adapted> all;
  for (const LinearModule& module : modules) {
    for (const Adapter& adapter : adapters) {
      if (adapter.layer != module.rows.layer)
        continue;
      if (module.rows.projection.empty() && !adapter.projection.empty())
        refuse("PEFT has one A for '{}', and these weights have one for each of its projections; "
               "export them merged, or train with the adapters of `Pretrained::lora`",
               module.names.front());
      if (adapter.projection.empty() || adapter.projection == module.rows.projection)
        all.push_back({&module, &adapter});
    }
  }
  return all;
}

/// The last part of a name stands for all modules that end in it, if all of them are adapted.
Json targetsOf(const std::vector<LinearModule>& modules, const std::vector<Adapted>& all) {
  const auto lastPart = [](const std::string& name) { return name.substr(name.rfind('.') + 1); };
  std::set<std::string> partlyAdapted;
  for (const LinearModule& module : modules) {
    if (std::ranges::count(all, &module, &Adapted::module) == 0)
      partlyAdapted.insert(lastPart(module.names.front()));
  }
  std::set<std::string> targets;
  for (const Adapted& adapted : all) {
    for (const std::string& name : adapted.module->names)
      targets.insert(partlyAdapted.contains(lastPart(name)) ? name : lastPart(name));
  }
  return targets;
}

/// PEFT declares alpha an integer, and takes any number.
Json numberOf(double alpha) {
  const auto whole = static_cast<int64_t>(std::min(alpha, 0x1p62));
  return static_cast<double>(whole) == alpha ? Json(whole) : Json(alpha);
}

Json configOf(const std::vector<LinearModule>& modules, const std::vector<Adapted>& all,
              const ExportOptions& options) {
  const Adapter& usual = *all.front().adapter;
  Json config = {{"peft_type", "LORA"},
                 {"task_type", "CAUSAL_LM"},
                 {kBaseField, options.base.empty() ? Json() : Json(options.base.string())},
                 {"r", usual.rank},
                 {"lora_alpha", numberOf(usual.alpha)},
                 {"lora_dropout", options.lora ? options.lora->dropout : 0},
                 {"target_modules", targetsOf(modules, all)},
                 {"rank_pattern", Json::object()},
                 {"alpha_pattern", Json::object()},
                 {"fan_in_fan_out", all.front().module->isTransposed},
                 {"bias", "none"},
                 {"inference_mode", true}};
  for (const Adapted& adapted : all) {
    for (const std::string& name : adapted.module->names) {
      if (adapted.adapter->rank != usual.rank)
        config["rank_pattern"][name] = adapted.adapter->rank;
      if (adapted.adapter->alpha != usual.alpha)
        config["alpha_pattern"][name] = numberOf(adapted.adapter->alpha);
    }
  }
  return config;
}

/// Each expert's A, and then each expert's B.
void writeMatrices(File& file, const Adapted& adapted, StoredParameters& stored, DType dtype) {
  const Adapter& adapter = *adapted.adapter;
  const Adapter& own = adapted.module->rows;
  writeValues(file, adapter.pathOfA(), stored.read(adapter.pathOfA()), dtype);
  const std::vector<float> b = stored.read(adapter.pathOfB());
  for (int64_t expert = 0; expert < std::ssize(adapted.module->names); ++expert) {
    const int64_t row = (expert * adapter.rows) + own.firstRow - adapter.firstRow;
    writeValues(file, adapter.pathOfB(),
                std::span(b).subspan(row * adapter.rank, own.rows * adapter.rank), dtype);
  }
}

} // namespace

void writeAdapter(const std::filesystem::path& folder, const Metadata& files,
                  const WeightTable& table, StoredParameters& stored,
                  const ExportOptions& options) {
  const std::vector<LinearModule> modules = linearModulesOf(table);
  const std::vector<Adapter> adapters = checkExport(folder, table, stored, options);
  const std::vector<Adapted> all = pairUp(modules, adapters);
  if (all.empty())
    refuse("it has no adapters; train with --lora, or leave out --adapter");
  std::vector<TensorInfo> tensors;
  for (const Adapted& adapted : all) {
    const LinearModule& module = *adapted.module;
    const int64_t rank = adapted.adapter->rank;
    for (const std::string& name : module.names)
      tensors.push_back({peftKey(name, 'A'), options.dtype, {rank, module.inputs}});
    for (const std::string& name : module.names)
      tensors.push_back({peftKey(name, 'B'), options.dtype, {module.rows.rows, rank}});
  }
  FolderDraft draft(folder);
  File& file = draft.add(kAdapterWeightsName);
  const std::string header = safetensorsHeader(tensors, {{"format", "pt"}});
  file.write(std::as_bytes(std::span(header)));
  for (const Adapted& adapted : all)
    writeMatrices(file, adapted, stored, options.dtype);

  // With a config.json beside it, transformers would take the folder for a whole model.
  Metadata texts = files;
  texts.erase(kConfigName);
  texts[kAdapterConfigName] =
      configOf(modules, all, options).dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
  for (const auto& [name, text] : texts)
    draft.add(name).write(std::as_bytes(std::span(text)));
  draft.publish();
}

} // namespace ingot::huggingface
