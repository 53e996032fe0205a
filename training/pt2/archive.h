// A `.pt2` file, as `torch.export.save` writes it. Nothing in it that is pickled is ever opened.
#pragma once

#include <ingot/program.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <memory>

namespace ingot::pt2 {

/// PyTorch's element types, under their codes in an archive.
enum class Type : uint8_t {
  u8 = 1,
  i8 = 2,
  i16 = 3,
  i32 = 4,
  i64 = 5,
  f16 = 6,
  f32 = 7,
  f64 = 8,
  boolean = 12,
  bf16 = 13,
};

/// Throws an InputError that names any other type, such as a complex one.
Type typeOfCode(int64_t code);
/// PyTorch's name without its "torch.", such as "int64".
std::string_view toString(Type type);
/// The type that stands for it in a graph.
constexpr DType dtypeOf(Type type) {
  if (type == Type::boolean)
    return boolean;
  return type <= Type::i64 ? i32 : f32;
}

/// The archive's description of a tensor, be it stored or computed.
struct TensorMeta {
  Type type = Type::f32;
  Shape shape;
  /// These two count elements.
  std::vector<int64_t> strides;
  int64_t offset = 0;
  bool requiresGrad = false;
};

/// Throws an InputError for a size that is dynamic, negative or past the limits. A size may be 0.
TensorMeta parseTensorMeta(const nlohmann::json& meta);

struct StoredTensor : TensorMeta {
  /// As in the module: "encoder.layer.0.weight".
  std::string name;
  /// In a graph: "encoder/layer/0/weight". Tied tensors all have the path of the first.
  std::string path;
  /// Whether the module's `state_dict()` has it: a parameter or a persistent buffer.
  bool isInStateDict = false;
  /// The archive's file that holds its elements.
  std::string file;
};

/// All methods throw an InputError that names the file if it is damaged or past a limit.
class Archive {
public:
  explicit Archive(const std::filesystem::path& file);
  Archive(Archive&& other) noexcept;
  ~Archive();

  const std::filesystem::path& file() const;
  /// The exported program: "graph_module" and "schema_version", which has been checked.
  const nlohmann::json& program() const;

  /// Parameters, buffers and constants, with those of the state dict first and in its order.
  const std::vector<StoredTensor>& tensors() const;
  /// Null if there is none of this name.
  const StoredTensor* find(std::string_view name) const;

  /// The elements in row-major order, of a tensor of any floating-point type.
  std::vector<float> floats(const StoredTensor& tensor) const;
  /// Those of an integer or boolean tensor. An i64 that does not fit is an error.
  std::vector<int32_t> integers(const StoredTensor& tensor) const;

  /// What lets a program, and its checkpoints, give and take the module's state dict.
  Metadata stateDictMetadata() const;

private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

} // namespace ingot::pt2
