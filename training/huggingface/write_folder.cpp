#include "training/huggingface/write_folder.h"

#include "runtime/base/elements.h"
#include "runtime/base/output.h"
#include "runtime/base/refuse.h"
#include "training/checkpoint/stored_types.h"
#include "training/huggingface/stored_adapters.h"

#include <algorithm>
#include <cctype>

namespace ingot::huggingface {

namespace {

namespace fs = std::filesystem;

std::string extensionOf(const fs::path& path) {
  std::string extension = path.extension();
  for (char& letter : extension)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

void refuseOtherFormat(const fs::path& folder) {
  if (extensionOf(folder) == ".gguf")
    refuse(
        "Ingot writes no GGUF; name a folder, and give that to llama.cpp's convert_hf_to_gguf.py");
  if (namesOtherFormat(folder))
    refuse("an export is a folder for transformers, and not a {} file; name a folder",
           extensionOf(folder));
}

void checkStored(std::span<const Weight> weights, std::span<const Adapter> adapters,
                 const StoredParameters& stored) {
  auto unused = stored.shapes();
  for (const Weight& weight : weights) {
    const auto found = unused.extract(weight.path);
    if (!found)
      refuse("it lacks the parameter '{}'", weight.path);
    if (found.mapped() != weight.shape())
      refuse("the parameter '{}' is {} there and {} in the model", weight.path,
             toString(found.mapped()), toString(weight.shape()));
  }
  for (const Adapter& adapter : adapters) {
    unused.erase(adapter.pathOfA());
    unused.erase(adapter.pathOfB());
  }
  if (!unused.empty())
    refuse("the model lacks the parameter '{}'", unused.begin()->first);
}

void writeWeights(File& file, std::span<const Weight> weights, std::span<const Adapter> adapters,
                  StoredParameters& stored, const ExportOptions& options) {
  std::vector<TensorInfo> tensors;
  for (const Weight& weight : weights) {
    for (const Part& part : weight.parts)
      tensors.push_back({part.name, options.dtype, part.shape});
  }
  const std::string header = safetensorsHeader(tensors, {{"format", "pt"}});
  file.write(std::as_bytes(std::span(header)));
  // The parts of a weight follow each other in the file as its rows do.
  for (const Weight& weight : weights) {
    std::vector<float> values = stored.read(weight.path);
    for (const Adapter& adapter : adapters) {
      if (weight.path == adapter.layer + "/weight")
        merge(adapter, stored, values);
    }
    if (weight.isTransposed)
      transpose(std::vector(values), weight.shape()[0], values);
    writeValues(file, weight.path, values, options.dtype);
  }
}

} // namespace

bool namesOtherFormat(const fs::path& folder) {
  constexpr auto kExtensions = std::to_array<std::string_view>(
      {".safetensors", ".gguf", ".bin", ".pt", ".pth", ".pt2", ".ckpt", ".onnx", ".h5", ".npz",
       ".zip", ".tar", ".gz", ".tgz"});
  return std::ranges::count(kExtensions, extensionOf(folder)) > 0;
}

void writeValues(File& file, const std::string& path, std::span<const float> values, DType dtype) {
  if (dtype == f32) {
    file.write(std::as_bytes(values));
    return;
  }
  std::vector<std::byte> bytes(values.size() * elementSize(dtype));
  checkpoint::narrowWeights(std::as_bytes(values), dtype, bytes, path);
  file.write(bytes);
}

std::vector<Adapter> checkExport(const fs::path& folder, const WeightTable& table,
                                 const StoredParameters& stored, const ExportOptions& options) {
  refuseOtherFormat(folder);
  std::vector<Adapter> adapters = adaptersIn(stored, linearModulesOf(table), options);
  checkStored(table.weights(), adapters, stored);
  return adapters;
}

void writeFolder(const fs::path& folder, const Metadata& files, const WeightTable& table,
                 StoredParameters& stored, const ExportOptions& options) {
  const std::vector<Adapter> adapters = checkExport(folder, table, stored, options);
  FolderDraft draft(folder);
  writeWeights(draft.add(kWeightsName), table.weights(), adapters, stored, options);
  for (const auto& [name, text] : files)
    draft.add(name).write(std::as_bytes(std::span(text)));
  draft.publish();
}

} // namespace ingot::huggingface
