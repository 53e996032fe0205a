// PyTorch modules, from the `.pt2` archives that `torch.export.save` writes.
//
//     Graph g;
//     const ImportedModule module = importModule(g, "model.pt2");
//     g.minimize(module.loss(), AdamW{});
//     Trainer trainer(compile(g, {.metadata = module.metadata}));
//     trainer.loadWeights("model.pt2");
#pragma once

#include <ingot/graph.h>
#include <ingot/program.h>

#include <filesystem>

namespace ingot {

struct ImportOptions {
  /// The same module, exported after `module.eval()`. Evaluation and prediction then follow it.
  std::filesystem::path evaluation = {};
  /// Says what an archive does not: no two of the example's inputs were one tensor, and no constant
  /// is a parameter. Otherwise an input that is never read must equal a later one, and a nameless
  /// constant must differ from every parameter.
  bool hasDistinctTensors = false;
};

struct ImportedModule {
  /// The first output. Throws an InputError unless it is a floating-point scalar.
  Tensor loss() const;

  std::filesystem::path file;
  /// The tensors that `forward` returns, in their order.
  std::vector<Tensor> outputs;
  /// Under the names and in the order of `forward`'s arguments. Integers are i32, and floats f32.
  std::vector<TensorInfo> inputs;
  /// For `CompileOptions::metadata`. It has the keys of the module's state dict and, if this export
  /// cannot be evaluated, the reason under `kNoEvaluationKey`.
  Metadata metadata;
};

/// Declares the module's inputs, parameters and buffers in `graph`, and its ops. The parameter
/// "layer.0.weight" has the path "layer/0/weight" and its shape in PyTorch. Its value comes from
/// `Trainer::loadWeights`. Throws an InputError that lists all unsupported ops with their lines.
ImportedModule importModule(Graph& graph, const std::filesystem::path& archive,
                            const ImportOptions& options = {});

/// The ATen ops that can be imported, such as "add". Their in-place forms can be too.
std::vector<std::string_view> importableOps();

} // namespace ingot
