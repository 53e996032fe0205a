// One export of a module's forward pass, from its inputs to its outputs and its buffers' updates.
#pragma once

#include "importer/weights.h"

namespace ingot::importer {

struct Forward {
  struct Update {
    std::string name;
    Value state;
    Value value;
  };

  std::vector<Value> outputs;
  std::vector<Update> updates;
  /// The outputs, which also check the module's assertions.
  std::vector<Tensor> tensors;
};

/// Throws an InputError that lists all that cannot be imported.
Forward traceForward(Context& context, Weights& weights, const pt2::Archive& archive,
                     const ExportedProgram& program, const std::map<std::string, Value>& inputs);

/// Why evaluation cannot follow this export for training; empty if it can. Dropout and batch
/// statistics are no reason, since evaluation switches them off.
std::string whyOnlyForTraining(const Forward& forward);
/// Why this is no export for evaluation; empty if it is one.
std::string whyNotForEvaluation(const Forward& forward);

} // namespace ingot::importer
