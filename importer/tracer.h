// Runs through an exported graph, and builds each node's ops.
#pragma once

#include "importer/calls/memory.h"
#include "importer/doubles.h"
#include "importer/refusals.h"

#include <deque>

namespace ingot::importer {

struct FoundOp;

class Tracer {
public:
  using Slots = std::map<std::string, Slot*>;

  Tracer(Context& context, Refusals& refusals) : context_(context), refusals_(refusals) {}

  Slot* newSlot(Value value, pt2::TensorMeta meta);

  /// Adds the graph's results to `slots`, which has its inputs. A node that is refused gets
  /// stand-ins for its results, or null where even their shapes are unknown, so that one pass finds
  /// all refusals.
  void run(const ExportedGraph& graph, Slots& slots);

private:
  void runRegion(const Node& node, Slots& slots);
  void runNode(const ExportedGraph& graph, const Node& node, const FoundOp& found, Slots& slots);
  Call& callOf(const ExportedGraph& graph, const Node& node, const Op& op, const Slots& slots);
  Slot* standIn(const ExportedGraph& graph, const std::string& name);
  Scope scopeOf(const Node& node) const;
  /// Whether autograd would not record the node.
  bool isUnseen(const Node& node) const { return !recordsGradients_ || node.isDetached; }

  Context& context_;
  Refusals& refusals_;
  std::deque<Slot> slots_;
  Doubles doubles_;
  bool recordsGradients_ = true;
};

/// Fails if there is none of this name.
Slot& slotOf(const Tracer::Slots& slots, const std::string& name);

} // namespace ingot::importer
