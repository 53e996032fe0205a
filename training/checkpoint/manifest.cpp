#include "training/checkpoint/manifest.h"

#include "runtime/base/checksum.h"
#include "runtime/base/elements.h"
#include "runtime/base/json.h"
#include "runtime/base/nf4.h"
#include "runtime/base/refuse.h"
#include "training/checkpoint/safetensors.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <set>

namespace ingot::checkpoint {

namespace {

using Json = nlohmann::json;

/// Enough for the checksums of ten terabytes.
constexpr uint64_t kMaxManifestBytes = 256_MiB;
/// The length of `{"checksum": "0123456789abcdef",`.
constexpr size_t kSealBytes = 32;

constexpr std::array kDTypes = {f32, bf16, f16, i32, boolean};

// Checksums are text, because many readers of JSON keep only 53 bits of a number.
std::string toHex(uint64_t number) { return fmt::format("{:016x}", number); }

Json toJson(const SavedStep& step) {
  Json hyperparameters = Json::object();
  for (const auto& [name, value] : step.hyperparameters)
    hyperparameters[name] = std::isfinite(value) ? Json(value) : Json(fmt::format("{}", value));
  return {{"name", step.name},
          {"updates", step.updates},
          {"skips_in_a_row", step.skipsInARow},
          {"hyperparameters", std::move(hyperparameters)}};
}

Json toJson(const ListedFile& file) {
  Json tensors = Json::array();
  for (const ListedTensor& tensor : file.tensors) {
    Json checksums = Json::array();
    for (const uint64_t checksum : tensor.checksums)
      checksums.push_back(toHex(checksum));
    tensors.push_back({{"name", tensor.name},
                       {"kind", toString(tensor.kind)},
                       {"dtype", toString(tensor.dtype)},
                       {"shape", tensor.shape},
                       {"checksums", std::move(checksums)}});
    if (tensor.inNf4)
      tensors.back()["nf4"] = true;
  }
  return {{"name", file.name},
          {"bytes", file.bytes},
          {"header_checksum", toHex(file.headerChecksum)},
          {"tensors", std::move(tensors)}};
}

uint64_t fromHex(const Json& value) {
  const auto& text = value.get_ref<const std::string&>();
  uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, 16);
  if (toHex(number) != text)
    refuse("'{}' is not a checksum", text);
  return number;
}

template <class Number> Number whole(const Json& object, const char* key) {
  const Json& value = object.at(key);
  constexpr auto kLimit = static_cast<uint64_t>(std::numeric_limits<Number>::max());
  if (!value.is_number_unsigned() || value.get<uint64_t>() > kLimit)
    refuse("\"{}\" is not a whole number from 0 to {}", key, kLimit);
  return value.get<Number>();
}

const Json::array_t& list(const Json& object, const char* key) {
  return object.at(key).get_ref<const Json::array_t&>();
}

template <class Value, size_t Count>
Value oneOf(const std::array<Value, Count>& values, const Json& object, const char* key) {
  const auto name = object.at(key).get<std::string>();
  const auto* found = std::ranges::find(values, name, [](Value value) { return toString(value); });
  if (found == values.end())
    refuse("there is no {} '{}'", key, name);
  return *found;
}

ListedTensor parseTensor(const Json& object) {
  ListedTensor tensor = {{.name = object.at("name").get<std::string>(),
                          .dtype = oneOf(kDTypes, object, "dtype"),
                          .shape = object.at("shape").get<Shape>()},
                         oneOf(kKinds, object, "kind")};
  for (const Json& checksum : list(object, "checksums"))
    tensor.checksums.push_back(fromHex(checksum));
  tensor.inNf4 = object.value("nf4", false);
  if (tensor.inNf4 && tensor.dtype != f32)
    refuse("'{}' is in NF4, and so must be f32", tensor.name);
  if (!bytesOfArray(tensor.shape, elementSize(tensor.dtype)) ||
      tensor.checksums.size() != tensor.pieces())
    refuse("'{}' has {} checksums, which do not fit the shape {}", tensor.name,
           tensor.checksums.size(), toString(tensor.shape));
  return tensor;
}

ListedFile parseFile(const Json& object) {
  ListedFile file = {.name = object.at("name").get<std::string>(),
                     .bytes = whole<uint64_t>(object, "bytes"),
                     .headerChecksum = fromHex(object.at("header_checksum"))};
  if (file.name.empty() || file.name.starts_with('.') ||
      file.name.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
    refuse("'{}' is not the name of a file in the checkpoint's own folder", file.name.c_str());
  for (const Json& tensor : list(object, "tensors"))
    file.tensors.push_back(parseTensor(tensor));
  return file;
}

SavedStep parseStep(const Json& object) {
  SavedStep step = {.name = object.at("name").get<std::string>(),
                    .updates = whole<int32_t>(object, "updates"),
                    .skipsInARow = whole<int>(object, "skips_in_a_row")};
  for (const auto& [name, value] : object.at("hyperparameters").get_ref<const Json::object_t&>())
    step.hyperparameters[name] = value.is_string()
                                     ? std::strtod(value.get<std::string>().c_str(), nullptr)
                                     : value.get<double>();
  return step;
}

PartialStep parsePartial(const Json& object, const std::vector<SavedStep>& steps) {
  PartialStep partial = {.step = object.at("step").get<std::string>(),
                         .done = whole<int>(object, "done"),
                         .microBatches = whole<int>(object, "micro_batches")};
  if (partial.done < 1 || partial.done >= partial.microBatches ||
      std::ranges::find(steps, partial.step, &SavedStep::name) == steps.end())
    refuse("there is no step '{}' with {} of {} micro-batches done", partial.step, partial.done,
           partial.microBatches);
  return partial;
}

Manifest parse(const Json& root) {
  Manifest manifest;
  CheckpointInfo& info = manifest.info;
  info.version = whole<int>(root, "version");
  info.step = whole<int64_t>(root, "step");
  info.seed = whole<uint64_t>(root, "seed");
  info.microBatches = whole<int>(root, "micro_batches");
  info.dataPosition = whole<int64_t>(root, "data_position");
  if (root.contains("data_fingerprint"))
    info.dataFingerprint = fromHex(root.at("data_fingerprint"));
  info.programMetadata = root.at("program").get<Metadata>();
  info.metadata = root.at("metadata").get<Metadata>();
  info.ranks = whole<int>(root, "ranks");
  if (root.contains("kernel_choices"))
    info.kernelChoices = root.at("kernel_choices").get<Metadata>();
  for (const Json& step : list(root, "steps"))
    info.steps.push_back(parseStep(step));
  if (root.contains("partial"))
    info.partial = parsePartial(root.at("partial"), info.steps);

  std::set<std::string> names;
  for (const Json& file : list(root, "files")) {
    for (const ListedTensor& tensor : manifest.files.emplace_back(parseFile(file)).tensors) {
      if (!names.insert(tensor.name).second)
        refuse("'{}' is listed twice", tensor.name);
    }
  }
  manifest.summarize();
  return manifest;
}

std::string readSealed(const std::filesystem::path& checkpoint) {
  const std::filesystem::path path = checkpoint / kManifestName;
  std::error_code error;
  if (!std::filesystem::exists(path, error) && !error)
    refuseDamaged(checkpoint, fmt::format("{} is missing", kManifestName));
  const File file = File::openToRead(path);
  if (file.size() <= kSealBytes || file.size() > kMaxManifestBytes)
    refuseDamaged(checkpoint, fmt::format("{} cannot have {} bytes", kManifestName, file.size()));
  std::string text(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  if (sealed(std::string_view(text).substr(kSealBytes - 1)) != text)
    refuseDamaged(checkpoint, fmt::format("{} does not match its checksum", kManifestName));
  return text;
}

} // namespace

uint64_t ListedTensor::bytes() const { return elementCount(shape) * elementSize(dtype); }

uint64_t ListedTensor::bytesOfPiece(uint64_t piece) const {
  return std::min(kPieceBytes, bytes() - (piece * kPieceBytes));
}

int64_t ListedTensor::startOfPiece(uint64_t piece) const {
  return static_cast<int64_t>(piece * kPieceBytes / elementSize(dtype));
}

TensorInfo ListedTensor::stored() const {
  if (!inNf4)
    return {name, dtype, shape};
  return {name, i32, {nf4::wordsFor(elementCount(shape)) / nf4::kBlockWords, nf4::kBlockWords}};
}

void Manifest::summarize() {
  for (const ListedFile& file : files) {
    info.bytes += file.bytes;
    for (const ListedTensor& tensor : file.tensors) {
      if (isWeight(tensor.kind))
        (tensor.kind == Kind::parameter ? info.parameters : info.states).push_back(tensor);
    }
  }
  std::ranges::sort(info.parameters, {}, &TensorInfo::name);
  std::ranges::sort(info.states, {}, &TensorInfo::name);
}

std::string sealed(std::string_view object) {
  const std::string_view members = object.substr(1);
  return fmt::format(R"({{"checksum": "{}",{})",
                     toHex(checksumOf(std::as_bytes(std::span(members)))), members);
}

std::string toText(const Manifest& manifest) {
  const CheckpointInfo& info = manifest.info;
  Json root = {{"version", info.version},
               {"step", info.step},
               {"seed", info.seed},
               {"micro_batches", info.microBatches},
               {"data_position", info.dataPosition},
               {"program", info.programMetadata},
               {"metadata", info.metadata},
               {"ranks", info.ranks},
               {"steps", Json::array()},
               {"files", Json::array()}};
  if (info.dataFingerprint)
    root["data_fingerprint"] = toHex(*info.dataFingerprint);
  if (!info.kernelChoices.empty())
    root["kernel_choices"] = info.kernelChoices;
  if (info.partial)
    root["partial"] = {{"step", info.partial->step},
                       {"done", info.partial->done},
                       {"micro_batches", info.partial->microBatches}};
  for (const SavedStep& step : info.steps)
    root["steps"].push_back(toJson(step));
  for (const ListedFile& file : manifest.files)
    root["files"].push_back(toJson(file));
  try {
    return sealed(root.dump(1) + '\n');
  } catch (const Json::type_error&) {
    refuse("metadata must be UTF-8 to be saved; encode other bytes, for example in hexadecimal");
  }
}

Manifest readManifest(const std::filesystem::path& checkpoint) {
  const std::string text = readSealed(checkpoint);
  int version = 0;
  try {
    const Json root = parseJson(text);
    version = whole<int>(root, "version");
    if (version <= kVersion) {
      Manifest manifest = parse(root);
      manifest.info.path = checkpoint;
      return manifest;
    }
  } catch (const Json::exception& error) {
    refuseDamaged(checkpoint, fmt::format("in {}, {}", kManifestName, error.what()));
  } catch (const InputError& error) {
    refuseDamaged(checkpoint, fmt::format("in {}, {}", kManifestName, error.what()));
  }
  refuse("the checkpoint '{}' is of format version {}, and this release reads up to {}; use a "
         "later release",
         checkpoint.c_str(), version, kVersion);
}

void refuseDamaged(const std::filesystem::path& checkpoint, std::string_view reason) {
  throw DamageError(fmt::format("the checkpoint '{}' is damaged: {}", checkpoint.c_str(), reason));
}

} // namespace ingot::checkpoint
