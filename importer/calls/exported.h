// An exported program as the archive describes it. Only exported.cpp knows its JSON.
#pragma once

#include "training/pt2/archive.h"

#include <ingot/tensor.h>

#include <functional>
#include <map>
#include <memory>
#include <variant>

namespace ingot::importer {

struct ExportedGraph;

inline constexpr std::string_view kGradientRegion = "higher_order.wrap_with_set_grad_enabled";
inline constexpr std::string_view kAutocastRegion = "higher_order.wrap_with_autocast";

/// A tensor, or a number that depends on one, by its name in the graph. Empty for a `None`.
struct Reference {
  std::string name;
};

/// Something that no op can take, such as a complex number.
struct Unreadable {
  std::string kind;
};

/// All that an argument can be but for tensors. `None` is the first.
template <class... Tensors>
using ArgumentOf =
    std::variant<std::monostate, bool, int64_t, double, std::string, std::vector<int64_t>,
                 std::vector<double>, Unreadable, std::shared_ptr<const ExportedGraph>, Tensors...>;

struct NodeArgument {
  std::string name;
  ArgumentOf<Reference, std::vector<Reference>> content;
};

struct Node {
  /// "aten.add.Tensor", "higher_order.cond" or "operator.add".
  std::string target;
  std::vector<NodeArgument> arguments;
  /// An empty name for a result that is no tensor.
  std::vector<std::string> results;
  /// The innermost Python line that is not PyTorch's own.
  Here here;
  /// The innermost module's path, such as "encoder/layer/0".
  std::string layer;
  /// No gradient passes: a decomposed export shows `detach` and `no_grad` only in its metadata.
  bool isDetached = false;
  /// Why the archive does not say what the node's gradient is. Usually empty.
  std::string_view lostGradient = {};
};

/// Visits the name of each tensor among the node's arguments.
void forEachReference(const Node& node, const std::function<void(const std::string&)>& visit);

struct ExportedGraph {
  /// Throws an InputError if there is none, or its type or sizes cannot be imported.
  pt2::TensorMeta metaOf(const std::string& name) const;

  /// Whether a node or an output has this name among its arguments.
  bool reads(const std::string& name) const;

  /// An empty name for one that is no tensor.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Node> nodes;
  const nlohmann::json* json = nullptr;
};

struct ExportedProgram {
  enum class Role : uint8_t { input, parameter, buffer, constant };
  struct Input {
    std::string name;
    Role role = Role::input;
    /// The name of the stored tensor.
    std::string stored;
  };

  /// Refers to the archive, which must outlive this.
  explicit ExportedProgram(const pt2::Archive& archive);

  /// The places of what belongs to no node.
  Here firstLine() const { return graph.nodes.empty() ? Here() : graph.nodes.front().here; }
  Here lastLine() const { return graph.nodes.empty() ? Here() : graph.nodes.back().here; }

  ExportedGraph graph;
  /// Those that are tensors.
  std::vector<Input> inputs;
  std::vector<std::string> outputs;
  /// The values that a decomposed export gives its buffers, by the stored tensor's name.
  std::map<std::string, std::string> updates;
};

} // namespace ingot::importer
