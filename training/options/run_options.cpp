#include "runtime/base/gpus.h"
#include "runtime/base/refuse.h"
#include "runtime/base/text_reader.h"
#include "training/options/searched_flags.h"

#include <fmt/format.h>
#include <ingot/machine.h>
#include <ingot/options.h>

#include <sstream>

namespace ingot {

namespace {

/// Printing a binding leaves its member as it is.
OptionTable tableToPrint(const RunOptions& options) {
  return const_cast<RunOptions&>(options).table();
}

Option find(const OptionTable& table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Option::name);
  if (found == table.end())
    refuse("unknown option '{}'; `ingot train --help` lists the options", name);
  return *found;
}

/// "run.min-lr" for "--min-lr".
std::string keyOf(const Option& option) { return "run." + option.name.substr(2); }

void completeSearch(AutoLayout& search, const RunOptions& options) {
  for (const auto& [flag, bit] : kSearchedFlags)
    search.fixed |= options.has(flag) ? bit : 0;
  if (options.has("--accumulate"))
    search.microBatches = options.train.microBatches;
  search.cluster = options.cluster;
}

CompileOptions completed(RunOptions options, int ranks) {
  CompileOptions& compile = options.compile;
  // A GPU's name says which device is meant.
  if (!options.has("--device") && !compile.arch.starts_with("sm_") && gpuNamed(compile.arch))
    options.set("--device", "cuda");
  const bool isOnGpu = compile.device == DeviceKind::cuda;
  if (!isOnGpu && (compile.arch.starts_with("sm_") || gpuNamed(compile.arch)))
    refuse("--arch '{}' is a GPU; add --device cuda", compile.arch);
  if (isOnGpu && compile.arch.empty())
    compile.arch = gpuArchitecture();
  // A caller who fills in CompileOptions keeps that struct's default.
  if (!options.has("--precision"))
    options.set("--precision", isOnGpu && options.given.contains("--device") ? "bf16" : "f32");
  if (options.trainer.threads > 0)
    compile.threads = options.trainer.threads;
  compile.sharding.ranks = ranks;
  // The compiler refuses a layout that does not divide the ranks.
  if (compile.autoLayout)
    completeSearch(*compile.autoLayout, options);
  else if (const int64_t group = compile.sharding.modelRanks(); group > 0 && ranks % group == 0)
    options.microBatchesOn(static_cast<int>(ranks / group));
  if (options.has("--loss-scale") || options.has("--scale-interval"))
    compile.lossScaling = true;
  compile.metadata.merge(options.recorded(Recorded::withModel));
  return compile;
}

} // namespace

void OptionTable::add(const std::string& group, std::vector<Option> options) {
  for (Option& option : options)
    emplace_back(std::move(option)).group = group;
}

void RunOptions::set(std::string_view name, const std::string& value) {
  const Option option = find(table(), name);
  try {
    option.value.parse(value);
  } catch (const InputError& error) {
    refuse("{} '{}' {}", name, value, error.what());
  }
  given.emplace(name);
}

bool RunOptions::has(std::string_view name) const {
  return given.contains(name) || find(tableToPrint(*this), name).value.print() !=
                                     find(RunOptions().table(), name).value.print();
}

Metadata RunOptions::recorded(unsigned where) const {
  Metadata metadata;
  for (const Option& option : tableToPrint(*this)) {
    if ((option.recorded & where) != 0 && has(option.name))
      metadata[keyOf(option)] = fmt::to_string(fmt::join(option.value.print(), "\n"));
  }
  return metadata;
}

void RunOptions::inherit(const Metadata& metadata, unsigned where) {
  for (const Option& option : table()) {
    if ((option.recorded & where) == 0 || !metadata.contains(keyOf(option)) || has(option.name))
      continue;
    try {
      std::istringstream values(metadata.at(keyOf(option)));
      for (std::string value; std::getline(values, value);)
        option.value.parse(value);
    } catch (const InputError& error) {
      refuse("the metadata '{}' {}", keyOf(option), error.what());
    }
    given.insert(option.name);
  }
}

MaybeTokenizer RunOptions::withChatTemplate(MaybeTokenizer chosen) const {
  if (chatTemplate.empty())
    return chosen;
  if (!chosen)
    refuse("--chat-template needs a tokenizer; give --tokenizer PATH, or --tokenizer bytes");
  const std::string source = readText(chatTemplate);
  try {
    return chosen->withChatTemplate(source);
  } catch (const InputError& error) {
    refuse("'{}': {}", chatTemplate, error.what());
  }
}

DataOptions RunOptions::dataHere() const {
  DataOptions here = data;
  if (here.tokenizing.threads == 0)
    here.tokenizing.threads = trainer.threads;
  return here;
}

int RunOptions::microBatchesOn(int dataRanks) const {
  const int count = has("--accumulate") ? train.microBatches : dataRanks;
  if (count % dataRanks != 0)
    refuse("{0} micro-batches cannot be shared equally by {1} data ranks; make --accumulate a "
           "multiple of {1}",
           count, dataRanks);
  return count;
}

CompileOptions RunOptions::compileHere() const {
  if (has("--ranks") && compile.sharding.ranks != rankCount())
    refuse("--ranks {0} only plans or compiles; to run on that many, start them with `mpirun -n "
           "{0}`",
           compile.sharding.ranks);
  return completed(*this, rankCount());
}

CompileOptions RunOptions::compileAhead() const {
  try {
    if (compile.device == DeviceKind::cuda && compile.arch.empty())
      gpuArchitecture();
  } catch (const InputError& error) {
    refuse("{}; to plan or compile without a GPU, name one: --arch sm_90", error.what());
  }
  return completed(*this, compile.sharding.ranks);
}

} // namespace ingot
