#include "training/checkpoint/kept.h"

#include "runtime/base/json.h"
#include "runtime/base/output.h"
#include "runtime/base/refuse.h"
#include "runtime/base/text_reader.h"
#include "training/checkpoint/paths.h"

namespace ingot {

namespace {

constexpr const char* kKeptName = ".kept.json";

} // namespace

std::string checkpoint::readKeptText(const Path& folder) {
  std::error_code missing;
  return std::filesystem::exists(folder / kKeptName, missing) ? readText(folder / kKeptName) : "";
}

KeptCheckpoints checkpoint::parseKept(const Path& folder, const std::string& text) {
  if (text.empty())
    return {};
  try {
    const nlohmann::json root = nlohmann::json::parse(text);
    const auto pathOf = [&](const char* key) {
      const std::string name = root.at(key);
      std::error_code missing;
      return momentOf(name) && std::filesystem::exists(folder / name, missing) ? folder / name
                                                                               : Path();
    };
    return {.lastSound = pathOf("last_sound"),
            .lastDiverged = pathOf("last_diverged"),
            .best = pathOf("best"),
            .bestScore = {root.at("best_loss"), root.at("best_tokens")}};
  } catch (const nlohmann::json::exception& error) {
    refuse("'{}' is damaged: {}; remove it", (folder / kKeptName).c_str(), reasonOf(error));
  }
}

void checkpoint::writeKept(const Path& folder, const KeptCheckpoints& kept) {
  const std::string line = jsonLine({{"last_sound", kept.lastSound.filename().string()},
                                     {"last_diverged", kept.lastDiverged.filename().string()},
                                     {"best", kept.best.filename().string()},
                                     {"best_loss", kept.bestScore.loss},
                                     {"best_tokens", kept.bestScore.tokens}});
  Draft draft(folder, folder / kKeptName);
  draft.file().write(std::as_bytes(std::span(line)));
  draft.publish();
}

KeptCheckpoints keptCheckpoints(const std::filesystem::path& folder) {
  return checkpoint::parseKept(folder, checkpoint::readKeptText(folder));
}

} // namespace ingot
