// `ingot inspect`

#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "runtime/base/unicode.h"
#include "tools/ingot/commands.h"

#include <fmt/format.h>
#include <ingot/inspect.h>
#include <ingot/token_file.h>

namespace ingot::cli {

namespace {

constexpr size_t kLongestValue = 200;

/// Facts, as rows of text or as the members of one JSON object.
class Description {
public:
  template <class Number> void number(std::string_view key, Number value) {
    json_[std::string(key)] = value;
    row(key, fmt::to_string(value));
  }

  void bytes(std::string_view key, uint64_t value) {
    json_[fmt::format("{}_bytes", key)] = value;
    row(key, formatBytes(value));
  }

  void string(std::string_view key, std::string_view value) {
    json_[std::string(key)] = printable(value);
    row(key, value);
  }

  void table(std::string_view key, const Metadata& entries) {
    JsonOutput object = JsonOutput::object();
    if (!entries.empty())
      text_ += fmt::format("{}\n", key);
    for (const auto& [name, whole] : entries) {
      // Metadata can hold whole files.
      const std::string value =
          whole.size() <= kLongestValue ? whole : fmt::format("({})", formatBytes(whole.size()));
      object[printable(name)] = printable(value);
      row("  " + name, value);
    }
    json_[std::string(key)] = object;
  }

  void tensors(std::string_view key, const std::vector<TensorInfo>& list) {
    Metadata entries;
    for (const TensorInfo& tensor : list)
      entries[tensor.name] = fmt::format("{} {}", toString(tensor.dtype), toString(tensor.shape));
    table(key, entries);
  }

  void print(bool json) const { fmt::print("{}", json ? jsonLine(json_) : printable(text_)); }

private:
  void row(std::string_view label, std::string_view value) {
    text_ += fmt::format("{:<31} {}\n", label, value);
  }

  JsonOutput json_;
  std::string text_;
};

Description describe(const Program& program, RunOptions options) {
  const ProgramInfo info = inspect(program);
  options.inherit(program.metadata(), Recorded::inProgram);
  const Plan plan = program.plan({.threads = options.trainer.threads});
  std::vector<std::string> archs;
  std::vector<std::string> features;
  for (const CodeInfo& code : info.code) {
    archs.push_back(code.arch);
    features.insert(features.end(), code.features.begin(), code.features.end());
  }
  Metadata hyperparameters;
  for (const auto& [name, value] : info.hyperparameters)
    hyperparameters[name] = fmt::to_string(value);

  Description description;
  description.string("kind", "program");
  description.number("version", info.version);
  description.string("device", info.device);
  description.string("arch", fmt::to_string(fmt::join(archs, " ")));
  description.string("features", fmt::to_string(fmt::join(features, " ")));
  description.number("ranks", info.ranks);
  description.number("data_ranks", info.dataRanks);
  description.number("parameters", plan.parameters);
  description.bytes("peak", plan.peakBytes);
  description.number("kernels", plan.kernels);
  description.string("steps", fmt::to_string(fmt::join(program.steps(), " ")));
  description.table("metadata", program.metadata());
  description.table("hyperparameters", hyperparameters);
  description.tensors("inputs", program.inputs());
  description.tensors("tensors", program.parameters());
  return description;
}

Description describe(const CheckpointInfo& checkpoint) {
  int64_t parameters = 0;
  for (const TensorInfo& parameter : checkpoint.parameters)
    parameters += elementCount(parameter.shape);
  Metadata hyperparameters;
  for (const SavedStep& step : checkpoint.steps) {
    // Hyperparameters are f32, and would print with the noise of a double's further digits.
    for (const auto& [name, value] : step.hyperparameters)
      hyperparameters[step.name + "/" + name] = fmt::to_string(static_cast<float>(value));
  }

  Description description;
  description.string("kind", "checkpoint");
  description.number("version", checkpoint.version);
  description.string("path", checkpoint.path.string());
  description.number("step", checkpoint.step);
  description.number("seed", checkpoint.seed);
  description.number("accumulate", checkpoint.microBatches);
  description.number("data_position", checkpoint.dataPosition);
  if (checkpoint.partial)
    description.number("micro_batches_done", checkpoint.partial->done);
  description.number("ranks", checkpoint.ranks);
  description.number("parameters", parameters);
  description.bytes("stored", checkpoint.bytes);
  description.table("program_metadata", checkpoint.programMetadata);
  description.table("metadata", checkpoint.metadata);
  description.table("hyperparameters", hyperparameters);
  description.tensors("states", checkpoint.states);
  description.tensors("tensors", checkpoint.parameters);
  return description;
}

Description describe(const TokenFileInfo& file) {
  Description description;
  description.string("kind", "tokens");
  description.string("format", file.format);
  if (file.version > 0) {
    description.number("version", file.version);
    description.string("tokenizer",
                       file.tokenizer == 0 ? "bytes" : fmt::format("{:016x}", file.tokenizer));
  }
  description.string("dtype", fmt::format("uint{}", 8 * file.idBytes));
  description.number("tokens", file.tokens);
  description.number("documents", file.documents);
  description.number("largest_id", file.largestId);
  return description;
}

} // namespace

void runInspect(Flags& flags) {
  const std::string& path = flags.input;
  if (path.empty())
    refuse("nothing to inspect; name a program, a checkpoint or a token file");
  if (std::error_code error; std::filesystem::is_directory(path, error))
    describe(verifyCheckpoint(path)).print(flags.json);
  else if (isTokenFile(path))
    describe(verifyTokenFile(path, flags.options.data.idBytes)).print(flags.json);
  else
    describe(Program::load(path), flags.options).print(flags.json);
}

} // namespace ingot::cli
