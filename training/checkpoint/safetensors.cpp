#include "training/checkpoint/safetensors.h"

#include "runtime/base/elements.h"
#include "runtime/base/json.h"
#include "runtime/base/refuse.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>

namespace ingot {

namespace {

static_assert(std::endian::native == std::endian::little);

using Json = nlohmann::json;

constexpr uint64_t kLengthBytes = sizeof(uint64_t);
/// The limit of the safetensors library's own reader.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
constexpr std::string_view kMetadataKey = "__metadata__";

struct Type {
  std::string_view name;
  uint64_t bytes;
};

/// The types that a file may hold and a program cannot.
constexpr auto kOtherTypes = std::to_array<Type>({
    {"F64", 8},
    {"I64", 8},
    {"U64", 8},
    {"U32", 4},
    {"I16", 2},
    {"U16", 2},
    {"I8", 1},
    {"U8", 1},
    {"F8_E4M3", 1},
    {"F8_E5M2", 1},
    {"F8_E8M0", 1},
    {"C64", 8},
});

Shape wholeNumbers(const Json& entry, const std::string& name, const char* key) {
  const auto isWhole = [](const Json& number) {
    return number.is_number_unsigned() && number.get<uint64_t>() <= INT64_MAX;
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), isWhole))
    refuse("'{}' lacks \"{}\", a list of whole numbers", name, key);
  return list->get<Shape>();
}

/// The result's offset still counts from the end of the header.
StoredTensor parseTensor(const std::string& name, const Json& entry) {
  const auto spelling = entry.find("dtype");
  if (spelling == entry.end() || !spelling->is_string())
    refuse("'{}' lacks \"dtype\"", name);
  StoredTensor tensor = {.type = spelling->get<std::string>(),
                         .shape = wholeNumbers(entry, name, "shape")};
  const auto* own = std::ranges::find(kElementTypes, tensor.type, &ElementType::safetensors);
  const auto* other = std::ranges::find(kOtherTypes, tensor.type, &Type::name);
  // An fp8 tensor means nothing without its scale.
  if (own != kElementTypes.end() && !isFp8(own->dtype))
    tensor.dtype = own->dtype;
  else if (other == kOtherTypes.end())
    refuse("'{}' has the unknown type '{}'", name, tensor.type);

  const Shape range = wholeNumbers(entry, name, "data_offsets");
  if (range.size() != 2 || range[0] > range[1])
    refuse("'{}' has the offsets {}, which are not a start and an end", name, toString(range));
  tensor.offset = range[0];
  tensor.bytes = range[1] - range[0];
  if (bytesOfArray(tensor.shape, tensor.dtype ? own->bytes : other->bytes) != tensor.bytes)
    refuse("'{}' has {} bytes, which is not the size of {} {}", name, tensor.bytes, tensor.type,
           toString(tensor.shape));
  return tensor;
}

std::string readHeader(const File& file) {
  if (file.size() < kLengthBytes)
    refuse("it has only {} bytes", file.size());
  uint64_t length = 0;
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > std::min(kMaxHeaderBytes, file.size() - kLengthBytes))
    refuse("it claims a header of {} bytes, where the file has {} and the limit is {}", length,
           file.size(), kMaxHeaderBytes);
  std::string header(kLengthBytes + length, '\0');
  file.read(0, std::as_writable_bytes(std::span(header)));
  return header;
}

/// Checks that the tensors fill the file without gaps. A name that is given twice shows here too,
/// as the gap that its first tensor leaves.
void checkTiling(const std::map<std::string, StoredTensor, std::less<>>& tensors, uint64_t start,
                 uint64_t fileBytes) {
  std::vector<std::tuple<uint64_t, uint64_t, std::string_view>> ranges;
  ranges.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors)
    ranges.emplace_back(tensor.offset, tensor.bytes, name);
  std::ranges::sort(ranges);
  uint64_t end = start;
  for (const auto& [offset, bytes, name] : ranges) {
    if (offset != end)
      refuse("'{}' {} the tensor before it", name, offset < end ? "overlaps" : "does not follow");
    end += bytes;
  }
  if (end != fileBytes)
    refuse("it has {} bytes, but its tensors end at {}{}", fileBytes, end,
           end > fileBytes ? "; it is cut short" : "");
}

} // namespace

std::optional<uint64_t> bytesOfArray(const Shape& shape, uint64_t elementBytes) {
  // Sizes of zero are left out, so that no product of some of the sizes overflows either.
  auto bytes = static_cast<int64_t>(elementBytes);
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes))
      return std::nullopt;
  }
  return elementCount(shape) * elementBytes;
}

Safetensors::Safetensors(const std::filesystem::path& path) : file_(File::openToRead(path)) {
  try {
    header_ = readHeader(file_);
    const Json entries = parseJson(header().substr(kLengthBytes));
    if (!entries.is_object())
      refuse("its header is not a JSON object");
    for (const auto& [name, entry] : entries.items()) {
      if (name != kMetadataKey)
        tensors_.emplace(name, parseTensor(name, entry)).first->second.offset += header_.size();
    }
    checkTiling(tensors_, header_.size(), file_.size());
  } catch (const InputError& error) {
    refuse("'{}' is not a sound safetensors file: {}", path.c_str(), error.what());
  }
}

void Safetensors::read(const StoredTensor& tensor, uint64_t offset,
                       std::span<std::byte> bytes) const {
  file_.read(tensor.offset + offset, bytes);
}

std::string safetensorsHeader(std::span<const TensorInfo> tensors, const Metadata& metadata) {
  std::vector<HeaderEntry> entries;
  for (const auto& [name, dtype, shape] : tensors)
    entries.push_back({name, elementTypeOf(dtype).safetensors, shape, elementSize(dtype)});
  return safetensorsHeader(entries, metadata);
}

std::string safetensorsHeader(std::span<const HeaderEntry> tensors, const Metadata& metadata) {
  Json entries = Json::object();
  uint64_t offset = 0;
  for (const auto& [name, type, shape, elementBytes] : tensors) {
    if (name == kMetadataKey)
      refuse("safetensors keeps the name '{}' for itself; rename that tensor", name);
    const uint64_t end = offset + (elementCount(shape) * elementBytes);
    entries[name] = {{"dtype", type}, {"shape", shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string header(kLengthBytes, '\0');
  try {
    header += entries.dump();
    // It comes first, whatever the names, so that a file can be known by its start.
    if (!metadata.empty())
      header.insert(kLengthBytes + 1,
                    fmt::format(R"("{}":{}{})", kMetadataKey, Json(metadata).dump(),
                                tensors.empty() ? "" : ","));
  } catch (const Json::type_error&) {
    refuse("the names of tensors must be UTF-8 to be saved");
  }
  // Spaces align the tensors for readers that map the file.
  header.resize((header.size() + kLengthBytes - 1) / kLengthBytes * kLengthBytes, ' ');
  const uint64_t length = header.size() - kLengthBytes;
  std::memcpy(header.data(), &length, sizeof length);
  return header;
}

} // namespace ingot
