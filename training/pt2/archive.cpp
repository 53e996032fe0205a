#include "training/pt2/archive.h"

#include "runtime/base/checksum.h"
#include "runtime/base/elements.h"
#include "runtime/base/file.h"
#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "training/pt2/zip_file.h"

#include <ingot/state_dict.h>

#include <algorithm>
#include <cstring>

namespace ingot {

namespace {

constexpr std::string_view kZipSignature = "PK\3\4";
constexpr std::string_view kPointerStart = "version https://git-lfs";

std::string signatureOf(const std::filesystem::path& path) {
  const File file = File::openToRead(path);
  std::string signature(std::min(file.size(), kPointerStart.size()), '\0');
  file.read(0, std::as_writable_bytes(std::span(signature)));
  return signature;
}

} // namespace

bool isArchive(const std::filesystem::path& file) {
  std::error_code unknown;
  if (std::filesystem::is_directory(file, unknown))
    return false;
  return file.extension() == ".pt2" || (std::filesystem::is_regular_file(file, unknown) &&
                                        signatureOf(file).starts_with(kZipSignature));
}

} // namespace ingot

namespace ingot::pt2 {

namespace {

using Json = nlohmann::json;

constexpr int kSchemaMajor = 8;
constexpr std::string_view kHowToExport =
    "write it with torch.export.save(torch.export.export(module, example), \"model.pt2\")";

/// Returns what `work` does, and puts the file's name before a refusal.
auto naming(const std::filesystem::path& file, const auto& work) {
  try {
    return work();
  } catch (const InputError& error) {
    refuse("cannot read '{}': {}", file.c_str(), error.what());
  }
}

void checkFormat(Zip& zip) {
  if (zip.contains("constants.pkl"))
    refuse("it is TorchScript, which is a pickle; take the module before torch.jit, and {}",
           kHowToExport);
  if (zip.contains("data.pkl"))
    refuse("it is a pickle from torch.save, which Ingot never opens; for a module, {}, and for a "
           "state dict use safetensors.torch.save_file",
           kHowToExport);
  if (zip.contains("serialized_exported_program.json"))
    refuse("its weights are a pickle, which Ingot never opens; export it again with PyTorch 2.14");
  if (!zip.contains("archive_format") || zip.text("archive_format") != "pt2")
    refuse("it is a zip file, but no exported module; {}", kHowToExport);
  if (zip.contains("archive_version") && zip.text("archive_version") != "0")
    refuse("its archive_version is {:.20}, and this release of Ingot reads 0",
           zip.text("archive_version"));
  if (zip.contains("byteorder") && zip.text("byteorder") != "little")
    refuse("it is from a big-endian machine; export it on a little-endian one");
}

std::string nameOfModel(const Zip& zip) {
  std::vector<std::string> names;
  for (const auto& [name, entry] : zip.entries()) {
    const std::filesystem::path path = name;
    if (path.parent_path() == "models" && path.extension() == ".json")
      names.push_back(path.stem());
  }
  if (names.empty())
    refuse("it holds no exported program, as a package of AOTInductor does not; {}", kHowToExport);
  if (names.size() > 1)
    refuse("it holds {} models, such as '{}' and '{}'; save one alone with torch.export.save",
           names.size(), names[0], names[1]);
  return names.front();
}

void checkStaticInputs(const Json& graph) {
  for (const Json& input : member(graph, "inputs")) {
    const Json& name = member(member(input, "as_tensor"), "name");
    if (!name.is_string())
      continue;
    const auto& text = name.get_ref<const std::string&>();
    try {
      parseTensorMeta(member(member(graph, "tensor_values"), text.c_str()));
    } catch (const InputError& error) {
      refuse("the input '{}': {}", text, error.what());
    }
  }
}

Json parseProgram(const std::string& text) {
  Json program;
  try {
    program = parseJson(text);
  } catch (const InputError& error) {
    refuse("its program is not sound JSON: {}", error.what());
  }
  const Json& major = member(member(program, "schema_version"), "major");
  if (!major.is_number_integer() || !member(program, "graph_module").is_object())
    refuse(R"(its program lacks "schema_version" or "graph_module")");
  if (major != kSchemaMajor)
    refuse("its schema has the major version {}, and this release of Ingot reads {}; export it "
           "with PyTorch 2.14",
           major.get<int64_t>(), kSchemaMajor);
  checkStaticInputs(member(program["graph_module"], "graph"));
  return program;
}

void addTo(Checksum& checksum, const Json& value) {
  const auto add = [&](const std::string& text) {
    checksum.add(std::as_bytes(std::span(text.c_str(), text.size() + 1)));
  };
  if (!value.is_structured())
    return add(value.dump());
  for (const auto& [key, inner] : value.items()) {
    if (key != "metadata") {
      add(key);
      addTo(checksum, inner);
    }
  }
}

template <class Number>
std::vector<Number> numbersOf(const Archive& archive, const StoredTensor& tensor) {
  if (isFloat(dtypeOf(tensor.type)) != std::is_floating_point_v<Number>)
    refuse("cannot read '{}': its program and its list of tensors differ on the type of '{}'",
           archive.file().c_str(), tensor.name);
  std::vector<Number> numbers(elementCount(tensor.shape));
  std::vector<std::byte> stored(numbers.size() * sizeOf(tensor.type));
  archive.read(tensor, 0, stored);
  if (tensor.type == Type::boolean)
    std::ranges::transform(stored, numbers.begin(), [](std::byte b) { return b != std::byte{}; });
  else
    naming(archive.file(), [&] {
      toGraphType(tensor.type, stored, std::as_writable_bytes(std::span(numbers)), tensor.name);
    });
  return numbers;
}

} // namespace

struct Archive::Impl {
  explicit Impl(const std::filesystem::path& path) : file(path), zip(path) {
    checkFormat(zip);
    const std::string model = nameOfModel(zip);
    program = parseProgram(zip.text(fmt::format("models/{}.json", model)));
    tensors = listTensors(zip, model, program);
    for (const StoredTensor& tensor : tensors)
      byName.emplace(tensor.name, &tensor);
  }

  void gather(const StoredTensor& tensor) {
    const size_t size = sizeOf(tensor.type);
    std::vector<std::byte> stored(extentOf(tensor) * size);
    zip.read(tensor.file, tensor.offset * size, stored);
    gathered.resize(elementCount(tensor.shape) * size);
    std::byte* next = gathered.data();
    forEachPlace(tensor, [&](int64_t place) {
      std::memcpy(next, &stored[place * size], size);
      next += size;
    });
    gatheredName = tensor.name;
  }

  void read(const StoredTensor& tensor, int64_t first, std::span<std::byte> bytes) {
    const size_t size = sizeOf(tensor.type);
    if (isRowMajor(tensor)) {
      zip.read(tensor.file, (tensor.offset + first) * size, bytes);
    } else {
      if (gatheredName != tensor.name)
        gather(tensor);
      std::ranges::copy(std::span(gathered).subspan(first * size, bytes.size()), bytes.begin());
    }
    if ((first * size) + bytes.size() == elementCount(tensor.shape) * size)
      zip.check(tensor.file);
  }

  std::filesystem::path file;
  Zip zip;
  Json program;
  std::vector<StoredTensor> tensors;
  std::map<std::string_view, const StoredTensor*> byName;
  /// The latest tensor that was read and is not stored row-major.
  std::optional<std::string> gatheredName;
  std::vector<std::byte> gathered;
};

Archive::Archive(const std::filesystem::path& file) {
  const std::string signature = signatureOf(file);
  impl_ = naming(file, [&] {
    if (signature.starts_with('\x80'))
      refuse("it is a pickle, which Ingot never opens; {}", kHowToExport);
    if (signature == kPointerStart)
      refuse("it is a Git LFS pointer; fetch the file with `git lfs pull`");
    if (!signature.starts_with(kZipSignature))
      refuse("it is not a zip file, as an exported module is; {}", kHowToExport);
    return std::make_unique<Impl>(file);
  });
}

Archive::Archive(Archive&& other) noexcept = default;
Archive::~Archive() = default;

const std::filesystem::path& Archive::file() const { return impl_->file; }

const Json& Archive::program() const { return impl_->program; }

const std::vector<StoredTensor>& Archive::tensors() const { return impl_->tensors; }

const StoredTensor* Archive::find(std::string_view name) const {
  const auto found = impl_->byName.find(name);
  return found == impl_->byName.end() ? nullptr : found->second;
}

std::vector<float> Archive::floats(const StoredTensor& tensor) const {
  return numbersOf<float>(*this, tensor);
}

std::vector<int32_t> Archive::integers(const StoredTensor& tensor) const {
  return numbersOf<int32_t>(*this, tensor);
}

void Archive::read(const StoredTensor& tensor, int64_t first, std::span<std::byte> bytes) const {
  if (!bytes.empty())
    naming(file(), [&] { impl_->read(tensor, first, bytes); });
}

uint64_t Archive::fingerprint() const {
  Checksum checksum;
  for (const char* part : {"graph", "signature"})
    addTo(checksum, member(program()["graph_module"], part));
  for (const StoredTensor& tensor : tensors()) {
    std::vector<std::byte> bytes(
        tensor.isInStateDict ? 0 : elementCount(tensor.shape) * sizeOf(tensor.type));
    read(tensor, 0, bytes);
    checksum.add(bytes);
  }
  return checksum.value();
}

/// A list of [key, type, shape], with the path as a fourth for a tensor that is tied to another.
Metadata Archive::stateDictMetadata() const {
  Json list = Json::array();
  for (const StoredTensor& tensor : tensors()) {
    if (!tensor.isInStateDict)
      continue;
    list.push_back(Json::array({tensor.name, toString(tensor.type), tensor.shape}));
    if (tensor.path != pathOfKey(tensor.name))
      list.back().push_back(tensor.path);
  }
  return {{kStateDictKey, list.dump()}};
}

} // namespace ingot::pt2
