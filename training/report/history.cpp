#include "runtime/base/file.h"
#include "runtime/base/json.h"
#include "runtime/base/output.h"
#include "runtime/base/refuse.h"
#include "runtime/base/text_reader.h"

#include <ingot/report.h>

#include <cmath>

namespace ingot {

namespace {

using Json = nlohmann::json;

constexpr OutputKind kSettingsOutput = {"run's settings", R"({"settings":)", 0, true};

std::filesystem::path settingsFileOf(const std::filesystem::path& log) {
  return log.native() + ".settings.json";
}

Metadata readSettings(const std::filesystem::path& file) {
  if (std::error_code unknown; !std::filesystem::exists(file, unknown))
    return {};
  try {
    return parseJson(readText(file)).at("settings").get<Metadata>();
  } catch (const Json::exception& error) {
    refuse("'{}' does not hold a run's settings: {}", file.c_str(), reasonOf(error));
  } catch (const InputError& error) {
    refuse("'{}' does not hold a run's settings: {}", file.c_str(), error.what());
  }
}

/// The log has null for what is not finite.
template <class Float> Float numberOf(const Json& line, const char* key) {
  return line.at(key).is_null() ? NAN : line.at(key).get<Float>();
}

void add(History& history, const Json& line) {
  const auto step = line.at("step").get<int64_t>();
  if (line.contains("val_loss")) {
    history.validations.push_back(
        {step, numberOf<double>(line, "val_loss"), line.at("val_tokens").get<int64_t>()});
    if (line.contains("val_accuracy"))
      history.validations.back().accuracy = numberOf<double>(line, "val_accuracy");
    return;
  }
  const StepResult result = {.step = step,
                             .loss = numberOf<float>(line, "loss"),
                             .gradNorm = numberOf<float>(line, "grad_norm"),
                             .rate = numberOf<float>(line, "lr"),
                             .lossScale = numberOf<float>(line, "loss_scale"),
                             .skipped = line.at("skipped").get<bool>()};
  history.steps.push_back(
      {result, line.at("tokens").get<int64_t>(), numberOf<double>(line, "step_ms")});
}

} // namespace

void writeSettings(const std::filesystem::path& log, const Metadata& settings) {
  writeOutput(settingsFileOf(log), kSettingsOutput, jsonLine({{"settings", settings}}));
}

History History::ofLog(const std::filesystem::path& file) {
  const File source = File::openToRead(file);
  History history;
  history.settings = readSettings(settingsFileOf(file));
  if (source.size() == 0)
    return history;
  const Mapping mapping = source.map();
  std::string_view rest(reinterpret_cast<const char*>(mapping.get()), mapping.get_deleter().bytes);
  if (!rest.starts_with('{'))
    refuse("'{}' is not a training log", file.c_str());
  int64_t number = 0;
  try {
    for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;
         rest.remove_prefix(end + 1)) {
      ++number;
      add(history, parseJson(rest.substr(0, end)));
    }
  } catch (const Json::exception& error) {
    refuse("line {} of '{}' is not of a training log: {}", number, file.c_str(), reasonOf(error));
  } catch (const InputError& error) {
    refuse("line {} of '{}' is not of a training log: {}", number, file.c_str(), error.what());
  }
  return history;
}

} // namespace ingot
