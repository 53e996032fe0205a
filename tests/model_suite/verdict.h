// One model of the suite against PyTorch's results, which prepare.py has left in its folder.
#pragma once

#include <ingot/types.h>

#include <filesystem>
#include <optional>
#include <string>

namespace ingot::test {

enum class Outcome : uint8_t {
  passed,
  /// An InputError, which names its cause.
  refused,
  /// Beyond a bound.
  wrong,
  /// Any other exception, or a crash.
  failed,
  /// PyTorch could not write the archive.
  notExported,
};

struct Verdict {
  Outcome outcome = Outcome::failed;
  std::string text;
};

struct Trial {
  std::filesystem::path folder;
  /// "plain" or "decomposed".
  std::string form;
  /// Without one, the archive is only imported.
  std::optional<DType> precision;
  /// Lists every tensor that is beyond its bound, and not only the worst.
  bool isVerbose = false;
};

Verdict judge(const Trial& trial);

} // namespace ingot::test
