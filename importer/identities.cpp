#include "importer/identities.h"

#include "importer/weights.h"
#include "runtime/base/refuse.h"

#include <ingot/functional/reductions.h>

#include <set>

namespace ingot::importer {

void checkMergedInputs(Context& context, const ExportedProgram& program,
                       const std::vector<TensorInfo>& inputs,
                       const std::map<std::string, Value>& values) {
  const ExportedGraph& graph = program.graph;
  for (auto unread = inputs.begin(); unread != inputs.end(); ++unread) {
    if (graph.reads(unread->name))
      continue;
    const Tensor own = values.at(unread->name).whole();
    Tensor hasEqual;
    std::string names;
    for (auto later = unread + 1; later != inputs.end(); ++later) {
      if (graph.metaOf(later->name) != graph.metaOf(unread->name) || !graph.reads(later->name))
        continue;
      const Tensor isEqual =
          all(cast(own, own.dtype() == f32 ? f32 : i32) ==
              cast(values.at(later->name).whole(), own.dtype() == f32 ? f32 : i32));
      hasEqual = hasEqual.defined() ? hasEqual | isEqual : isEqual;
      names += fmt::format("{}'{}'", names.empty() ? "" : " or ", later->name);
    }
    if (hasEqual.defined())
      context.assertions.push_back(
          {hasEqual,
           fmt::format(
               "the export never reads its input '{0}', which differs from {1} here. If they "
               "were one tensor in the example, export with a clone for each; if the module "
               "ignores '{0}', export without it",
               unread->name, names),
           program.firstLine()});
  }
}

void refuseCopiedParameters(const pt2::Archive& archive, const ExportedProgram& program) {
  // What `torch.tensor` makes in `forward` goes through this op.
  std::set<std::string> literals;
  for (const Node& node : program.graph.nodes)
    if (node.target.starts_with("aten.lift_fresh") || node.target.starts_with("aten.clone"))
      forEachReference(node, [&](const std::string& name) { literals.insert(name); });
  for (const ExportedProgram::Input& input : program.inputs) {
    if (input.role != ExportedProgram::Role::constant || literals.contains(input.name) ||
        input.stored.find("lifted_tensor_") == std::string::npos)
      continue;
    const pt2::StoredTensor& constant = storedIn(archive, input.stored);
    for (const pt2::StoredTensor& tensor : archive.tensors())
      if (tensor.requiresGrad && tensor.isInStateDict && tensor.type == constant.type &&
          tensor.shape == constant.shape && archive.floats(tensor) == archive.floats(constant))
        refuse("{}: the export holds a constant that equals the parameter '{}'. If `forward` finds "
               "that in a plain list, dict or closure, read it from its module; if the constant is "
               "a copy, make it a buffer",
               archive.file().filename().string(), tensor.name);
  }
}

} // namespace ingot::importer
