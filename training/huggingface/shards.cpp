#include "training/huggingface/shards.h"

#include "runtime/base/elements.h"
#include "runtime/base/refuse.h"
#include "runtime/base/text_reader.h"
#include "training/checkpoint/manifest.h"
#include "training/checkpoint/paths.h"
#include "training/huggingface/fields.h"

#include <ingot/pretrained.h>

#include <algorithm>

namespace ingot::huggingface {

namespace {

namespace fs = std::filesystem;

std::shared_ptr<const Safetensors> open(const fs::path& path) {
  constexpr std::string_view kPointerStart = "version https://git-lfs";
  const File file = File::openToRead(path);
  std::string start(std::min(file.size(), kPointerStart.size()), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  if (start == kPointerStart)
    refuse("'{}' is only a pointer to the weights; fetch them with `git lfs pull`", path.c_str());
  return std::make_shared<Safetensors>(path);
}

/// Judged by the name alone: the files in a download cache are links to another folder.
bool staysInside(const std::string& name) {
  const fs::path path = name;
  return !path.empty() && path.is_relative() && name.find('\0') == std::string::npos &&
         std::ranges::none_of(path, [](const fs::path& part) { return part == ".."; });
}

ShardTensors openIndexed(const fs::path& folder, const Json& index) {
  if (!has(index, "weight_map") || !index.at("weight_map").is_object())
    refuse("it lacks the object \"weight_map\"");
  const Json& map = index.at("weight_map");
  std::map<std::string, std::shared_ptr<const Safetensors>> files;
  ShardTensors tensors;
  for (const auto& entry : map.items()) {
    const std::string& name = entry.key();
    const std::string fileName = textOf(map, name.c_str(), "");
    if (!staysInside(fileName))
      refuse("it puts '{}' in '{}', which is outside the folder", name, fileName);
    std::shared_ptr<const Safetensors>& file = files[fileName];
    if (!file)
      file = open(folder / fileName);
    const auto stored = file->tensors().find(name);
    if (stored == file->tensors().end())
      refuse("it puts '{}' in '{}', which lacks it", name, fileName);
    tensors[name] = {file, &stored->second};
  }
  return tensors;
}

[[noreturn]] void refuseWithoutWeights(const fs::path& folder) {
  for (const fs::path& entry : checkpoint::entriesOf(folder)) {
    const fs::path kind = entry.extension();
    if (entry.filename().string().starts_with("pytorch_model") || kind == ".pt" || kind == ".pth")
      refuse("'{}' has its weights only as a pickle, {}, which can run code and is never read; "
             "load the model in transformers and write safetensors with `save_pretrained`",
             folder.c_str(), entry.filename().c_str());
  }
  refuse("'{}' has no weights: neither {} nor {}", folder.c_str(), kWeightsName, kIndexName);
}

} // namespace

bool isThere(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

void ShardTensor::read(int64_t first, std::span<float> values) const {
  const DType dtype = stored->dtype.value();
  const size_t size = elementSize(dtype);
  first += offset;
  if (dtype == f32) {
    file->read(*stored, first * size, std::as_writable_bytes(values));
    return;
  }
  std::vector<std::byte> bytes(values.size() * size);
  file->read(*stored, first * size, bytes);
  convertElements(dtype, bytes, f32, std::as_writable_bytes(values));
}

void checkTensor(const std::string& name, const Shape& shape, const StoredTensor& stored) {
  if (stored.shape != shape)
    refuse("'{}' is {}, and should be {}", name, toString(stored.shape), toString(shape));
  if (stored.dtype != f32 && stored.dtype != f16 && stored.dtype != bf16)
    refuse("'{}' is {}; convert it to F32, F16 or BF16", name, stored.type);
}

ShardTensors openTensorFile(const fs::path& path) {
  const std::shared_ptr<const Safetensors> file = open(path);
  ShardTensors tensors;
  for (const auto& [name, stored] : file->tensors())
    tensors[name] = {file, &stored};
  return tensors;
}

ShardTensors openShards(const fs::path& folder) {
  if (isThere(folder / kWeightsName))
    return openTensorFile(folder / kWeightsName);
  const fs::path index = folder / kIndexName;
  if (!isThere(index))
    refuseWithoutWeights(folder);
  const std::string text = readText(index);
  try {
    return openIndexed(folder, parseObject(text));
  } catch (const InputError& error) {
    refuse("cannot use '{}': {}", index.c_str(), error.what());
  }
}

} // namespace ingot::huggingface

bool ingot::isPretrainedFolder(const std::filesystem::path& path) {
  using namespace huggingface;
  if (isThere(path / kWeightsName) || isThere(path / kIndexName) || isAdapterFolder(path))
    return true;
  return isThere(path / kConfigName) && !isThere(path / checkpoint::kManifestName) &&
         checkpoint::checkpointsIn(path).empty();
}
