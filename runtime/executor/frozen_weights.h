// Frozen weights lie on the device in 16 bits, and are f32 to all who read or write them from
// outside. What rounding has taken from one comes back from one of two places:
//
//   - until it is set, from the program, which computes its first values again;
//   - afterwards, from a temporary file of this process's own, so that the weight's source may go.
//     Nothing is written there for values that 16 bits hold exactly.
//
// A weight in NF4 keeps no original. WholeTensor quantises it, and only its first values come from
// here.
#pragma once

#include "runtime/base/file.h"
#include "runtime/device/device.h"
#include "runtime/program/partition.h"

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace ingot {

class FrozenWeights {
public:
  /// `seed` is the one that the program was initialised with. See `TrainerOptions::keepOriginals`.
  FrozenWeights(const format::Program& program, Device& device, uint64_t seed, bool keepsOriginals)
      : program_(program), device_(device), seed_(seed), keepsOriginals_(keepsOriginals) {}

  /// Both take the f32 elements of this rank's tensor from the first of `runs` to the last, and
  /// need no other rank. Once any of a weight is set, all of it must be.
  void read(const format::State& weight, std::span<const Run> runs, std::span<std::byte> bytes);
  void write(const format::State& weight, std::span<const Run> runs,
             std::span<const std::byte> bytes);

  /// The first values of the whole weight from the element `first` on, in f32. It overwrites the
  /// arena's temporaries and inputs.
  void readInitial(const format::State& weight, int64_t first, std::span<std::byte> bytes);
  /// For a weight in NF4. Returns whether this is the first time.
  bool markAsSet(const format::State& weight) {
    return set_.try_emplace(&weight, Remainder::none).second;
  }

  /// Whether this rank's part of a weight has been set to values that its type holds exactly.
  bool isExact(const format::State& weight) const {
    return set_.contains(&weight) && set_.at(&weight) == Remainder::none;
  }
  /// Throws an InputError if some weight can only be read rounded.
  void checkOriginalsAreKept() const;

private:
  /// What `read` has to add to a weight that has been set.
  enum class Remainder : uint8_t { none, inFile, dropped };

  /// The latest result of a `State.initial`.
  struct Piece {
    const format::State* weight = nullptr;
    std::unique_ptr<PreparedRoutine> routine;
    int64_t number = -1;
    std::vector<std::byte> bytes;
  };

  void computePiece(int64_t number);
  void keep(const format::State& weight, int64_t first, std::span<const std::byte> remainders);
  uint64_t offsetInFile(const format::State& weight, int64_t element) const;

  const format::Program& program_;
  Device& device_;
  uint64_t seed_;
  bool keepsOriginals_;
  std::map<const format::State*, Remainder> set_;
  /// For each element, the bits in which the original differs from the rounded value.
  std::optional<File> file_;
  Piece piece_;
};

} // namespace ingot
