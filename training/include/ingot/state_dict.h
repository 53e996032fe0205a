// The state dict of an imported PyTorch module: its parameters and persistent buffers under
// PyTorch's keys, in PyTorch's order and in the module's own types.
#pragma once

#include <ingot/trainer.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

/// In the metadata of an imported module's program, and of its checkpoints.
inline constexpr const char* kStateDictKey = "state_dict";
/// Only in those of `ingot train` and `ingot compile`: a checksum of what the archive computes, and
/// the file of `--eval-model`.
inline constexpr const char* kExportedGraphKey = "exported_graph";
inline constexpr const char* kEvalModelKey = "eval_model";

struct ModuleTensor {
  /// As in the module: "encoder.layer.0.weight".
  std::string key;
  /// "float32", "bfloat16", "float16", "float64", "int64", "int32", "int16", "int8", "uint8" or
  /// "bool".
  std::string type;
  Shape shape;
  /// The elements, of `type`, dense and row-major. Tied tensors share them.
  std::shared_ptr<void> elements = {};
  /// For `Trainer::get` and `gradient`: "encoder/layer/0/weight". Tied tensors have the same.
  /// `loadStateDict` does not read it.
  std::string path = {};
};

using StateDict = std::vector<ModuleTensor>;

struct StateDictOptions {
  /// The type of all floating-point tensors: f32, bf16 or f16. Default: each has the module's.
  std::optional<DType> dtype = {};
  /// Takes the averaged weights of an optimizer that keeps them.
  bool averaged = false;
};

/// Whether the file is to be read as a `.pt2` archive: it has that extension, or is a zip file.
bool isArchive(const std::filesystem::path& file);

/// The tensors without their elements. This and the others throw an InputError for a program or a
/// checkpoint that is not of an imported module.
StateDict describeStateDict(const Metadata& metadata);

/// Copies. All ranks call it together.
StateDict stateDictOf(Trainer& trainer, const StateDictOptions& options = {});
/// `weights` is a checkpoint, a run's folder or a `.pt2` archive.
StateDict stateDictOf(const std::filesystem::path& weights, const StateDictOptions& options = {});
/// Writes that state dict as a safetensors file, holding one tensor at a time. Returns its bytes.
uint64_t exportStateDict(const std::filesystem::path& weights, const std::filesystem::path& file,
                         const StateDictOptions& options = {});

/// Like `Trainer::loadWeights`, which reads a state dict from a safetensors file. The tensors may
/// come in any order, and in any floating-point or integer type that suits them. One of several
/// tied keys is enough, and if more are given they must be equal.
void loadStateDict(Trainer& trainer, const StateDict& tensors, const WeightsOptions& options = {});

} // namespace ingot
