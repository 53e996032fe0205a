// A checkpoint's manifest.json: all but the tensors, and where each tensor is. docs/checkpoints.md
// gives the format.
#pragma once

#include "training/checkpoint/contents.h"

#include <ingot/checkpoint.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::checkpoint {

/// This release reads this version and every earlier one. It writes it only for weights in NF4, the
/// one thing that version 1 lacks.
inline constexpr int kVersion = 2;
inline constexpr std::string_view kManifestName = "manifest.json";

/// Tensors are checksummed, written and read in pieces of this size.
inline constexpr uint64_t kPieceBytes = 1_MiB;

struct ListedTensor : TensorInfo {
  uint64_t bytes() const;
  uint64_t pieces() const { return (bytes() + kPieceBytes - 1) / kPieceBytes; }
  uint64_t bytesOfPiece(uint64_t piece) const;
  /// The element that a piece starts at.
  int64_t startOfPiece(uint64_t piece) const;
  /// What its file has under its name.
  TensorInfo stored() const;

  Kind kind = Kind::parameter;
  /// One for each piece.
  std::vector<uint64_t> checksums = {};
  /// An f32 tensor whose pieces are stored, and checksummed, as their blocks in NF4.
  bool inNf4 = false;
};

struct ListedFile {
  std::string name;
  uint64_t bytes = 0;
  uint64_t headerChecksum = 0;
  std::vector<ListedTensor> tensors = {};
};

struct Manifest {
  /// Fills in what `info` says of the files: `parameters`, `states` and `bytes`.
  void summarize();

  CheckpointInfo info;
  std::vector<ListedFile> files;
};

/// Throws an InputError for text that is not UTF-8.
std::string toText(const Manifest& manifest);
/// Throws a DamageError, or an InputError if the checkpoint is of a later release.
Manifest readManifest(const std::filesystem::path& checkpoint);

/// The text of a JSON object with its own checksum as a first member.
std::string sealed(std::string_view object);

[[noreturn]] void refuseDamaged(const std::filesystem::path& checkpoint, std::string_view reason);

} // namespace ingot::checkpoint
