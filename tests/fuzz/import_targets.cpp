// The targets that need the compiler, and so have a fuzzer of their own.

#include "tests/fuzz/archives.h"
#include "tests/fuzz/targets.h"
#include "tests/runtime/scratch_files.h"

#include <ingot/import.h>

namespace ingot::test {
namespace {

constexpr auto kModules =
    std::to_array<const char*>({"views", "views_decomposed", "cnn", "cnn_decomposed", "indices",
                                "noisy", "lm_dropout", "lm_decomposed"});

/// The first byte chooses a module, and the others change its program.
void importProgram(std::string_view bytes) {
  static const ScratchFiles kFolder;
  static const std::vector<ArchiveEditor> kEditors = [] {
    std::vector<ArchiveEditor> editors;
    editors.reserve(kModules.size());
    for (const char* name : kModules)
      editors.emplace_back(name, std::vector<std::string>{"models/model.json"});
    return editors;
  }();
  if (bytes.empty())
    return;
  const ArchiveEditor& editor = kEditors[static_cast<uint8_t>(bytes[0]) % kEditors.size()];
  Graph graph;
  const ImportedModule module =
      importModule(graph, writeZip(kFolder / "model.pt2", editor.edited(bytes.substr(1))));
  graph.minimize(module.loss(), SGD());
}

std::vector<std::string> seeds() {
  std::vector<std::string> all(kModules.size());
  for (size_t i = 0; i < all.size(); ++i)
    all[i] = static_cast<char>(i) + std::string(i == 0 ? 4 : 5, 'a');
  return all;
}

} // namespace

std::span<const FuzzTarget> fuzzTargets() {
  static const std::vector<FuzzTarget> kTargets = {{"pt2-program", importProgram, seeds()}};
  return kTargets;
}

} // namespace ingot::test
