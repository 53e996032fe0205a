// A run on one page: an HTML file that needs no network, no script and no other file.
#pragma once

#include <ingot/profile.h>
#include <ingot/train.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

/// What the callbacks of `train` were given, in order.
struct History {
  /// Reads what a `Log` wrote, and the settings beside it. A last line that was cut off is ignored.
  static History ofLog(const std::filesystem::path& file);

  std::vector<StepReport> steps;
  std::vector<Validation> validations;
  /// Whatever tells this run from others, by name.
  Metadata settings = {};
};

/// Writes LOG.settings.json, for `History::ofLog`.
void writeSettings(const std::filesystem::path& log, const Metadata& settings);

struct Report {
  std::string title;
  /// For the loss, the gradient norm, the loss scale and the skips, the learning rate and the
  /// steps' times.
  History history = {};
  /// For the memory timeline and the precision map.
  std::optional<Program> program = {};
  std::optional<Profile> profile = {};
};

/// The file's size does not grow with the steps: a curve is drawn as the mean and the range of
/// the steps that share a pixel.
void writeReport(const Report& report, const std::filesystem::path& file);
/// Draws the histories of several runs together, by their titles, and lists their settings with the
/// differences marked.
void writeComparison(const std::vector<Report>& runs, const std::filesystem::path& file);

} // namespace ingot
