// A PEFT folder's tensors as the parameters of Ingot's adapters.
#pragma once

#include "runtime/executor/executor.h"
#include "training/huggingface/linear_modules.h"
#include "training/huggingface/shards.h"

#include <ingot/program.h>

namespace ingot::huggingface {

class PeftConfig;

class PeftFolder {
public:
  /// Throws an InputError unless the tensors are exactly those that the folder's configuration
  /// gives to the table's linear modules. Those of its foreign modules are left out.
  PeftFolder(const std::filesystem::path& folder, const WeightTable& table);

  const LoraOptions& lora() const { return lora_; }
  /// By path.
  std::map<std::string, Shape, std::less<>> shapes() const;
  std::vector<float> read(const std::string& path) const;

  /// Throws an InputError unless the program has just these adapters, with the same scales.
  void checkFits(const Program& program) const;
  /// Sets the adapters of a program that fits.
  void load(const format::Program& program, const Executor& executor) const;

private:
  /// One tensor, or each expert's.
  struct Parameter {
    Shape shape;
    std::vector<ShardTensor> tensors;
  };

  void take(const PeftConfig& config, const LinearModule& module, ShardTensors& unused);

  std::filesystem::path folder_;
  LoraOptions lora_;
  std::map<std::string, Parameter> parameters_;
};

} // namespace ingot::huggingface
