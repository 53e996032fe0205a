// The samples of one entry, as archives.py writes them.
#pragma once

#include "importer/calls/exported.h"
#include "tests/opinfo/evaluation.h"

namespace ingot::test {

/// PyTorch's numbers in f32 and in f64.
struct Expected {
  Numbers single;
  Numbers exact;
};

struct Sample {
  struct Result {
    Expected value;
    Numbers cotangent;
    bool isFloat = false;
  };
  struct Gradient {
    size_t input = 0;
    Expected value;
  };

  /// Its ops' names in the table, such as "add", and the targets that have none.
  std::vector<std::string> ops() const;
  std::vector<std::string> unmappedTargets() const;

  std::string label;
  /// As in sample.py.
  std::string compares;
  std::shared_ptr<const pt2::Archive> archive;
  /// The part of the archive's program that is this sample's.
  importer::ExportedProgram program;
  std::vector<std::string> inputNames;
  std::vector<Numbers> inputs;
  std::vector<Result> results;
  std::vector<Gradient> gradients;
};

struct Entry {
  explicit Entry(const std::filesystem::path& folder);

  std::vector<Sample> samples;
  /// The samples that PyTorch can run but not export.
  int notExported = 0;
};

} // namespace ingot::test
