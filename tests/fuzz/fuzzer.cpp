// libFuzzer's side of a target. Usage: fuzzer CORPUS [libFuzzer's flags], where the folder CORPUS
// is named after the target, and gets its seeds.

#include "tests/fuzz/targets.h"

#include <fmt/core.h>
#include <ingot/error.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace {

const ingot::test::FuzzTarget* target = nullptr;

} // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer's own.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  const std::filesystem::path corpus = *count > 1 ? (*arguments)[1] : "";
  const auto targets = ingot::test::fuzzTargets();
  const auto found =
      std::ranges::find(targets, corpus.filename().string(), &ingot::test::FuzzTarget::name);
  if (found == targets.end()) {
    for (const ingot::test::FuzzTarget& each : targets)
      fmt::print("{}\n", each.name);
    std::exit(corpus.empty() ? 0 : 2);
  }
  target = &*found;
  std::filesystem::create_directories(corpus);
  for (size_t i = 0; i < target->seeds.size(); ++i)
    std::ofstream(corpus / fmt::format("seed-{}", i), std::ios::binary) << target->seeds[i];
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  try {
    target->read({reinterpret_cast<const char*>(bytes), size});
  } catch (const ingot::InputError&) {
    // A refusal is a right answer too.
    return 0;
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
