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

/// A module with an adapter, and the stored adapter that has the rows of each of its pieces.
struct Adapted {
  const Adapter& first() const { return *sources.front(); }

  const LinearModule* module;
  std::vector<const Adapter*> sources = {};
};

/// The projections of a layer that share an A each get a copy of it.
std::vector<Adapted> pairUp(const std::vector<LinearModule>& modules,
                            const std::vector<Adapter>& adapters) {
  std::vector<Adapted> all;
  for (const LinearModule& module : modules) {
    Adapted adapted = {&module};
    bool isWhole = true;
    for (const Adapter& piece : module.pieces) {
      const int64_t end = piece.firstRow + piece.rows;
      for (const Adapter& adapter : adapters) {
        const int64_t ownEnd = adapter.firstRow + adapter.rows;
        if (adapter.layer != piece.layer || adapter.firstRow >= end || ownEnd <= piece.firstRow)
          continue;
        adapted.sources.push_back(&adapter);
        isWhole &= adapter.firstRow <= piece.firstRow && ownEnd >= end &&
                   adapter.pathOfA() == adapted.first().pathOfA();
      }
    }
    if (adapted.sources.empty())
      continue;
    if (!isWhole || adapted.sources.size() != module.pieces.size())
      refuse("PEFT has one A for '{}', and these weights have one for each of its projections; "
             "export them merged, or train with the adapters of `Pretrained::lora`",
             module.names.front());
    all.push_back(adapted);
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
  const Adapter& usual = all.front().first();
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
      if (adapted.first().rank != usual.rank)
        config["rank_pattern"][name] = adapted.first().rank;
      if (adapted.first().alpha != usual.alpha)
        config["alpha_pattern"][name] = numberOf(adapted.first().alpha);
    }
  }
  return config;
}

/// Each expert's A, and then each expert's B.
void writeMatrices(File& file, const Adapted& adapted, StoredParameters& stored, DType dtype) {
  const std::string pathOfA = adapted.first().pathOfA();
  writeValues(file, pathOfA, stored.read(pathOfA), dtype);
  std::vector<std::vector<float>> bs;
  bs.reserve(adapted.sources.size());
  for (const Adapter* source : adapted.sources)
    bs.push_back(stored.read(source->pathOfB()));
  for (int64_t expert = 0; expert < std::ssize(adapted.module->names); ++expert) {
    for (size_t i = 0; i < bs.size(); ++i) {
      const Adapter& source = *adapted.sources[i];
      const Adapter& piece = adapted.module->pieces[i];
      const int64_t row = (expert * source.rows) + piece.firstRow - source.firstRow;
      writeValues(file, source.pathOfB(),
                  std::span(bs[i]).subspan(row * source.rank, piece.rows * source.rank), dtype);
    }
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
    const int64_t rank = adapted.first().rank;
    for (const std::string& name : module.names)
      tensors.push_back({peftKey(name, 'A'), options.dtype, {rank, module.inputs}});
    for (const std::string& name : module.names)
      tensors.push_back({peftKey(name, 'B'), options.dtype, {module.outputs, rank}});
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
