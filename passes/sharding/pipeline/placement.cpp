#include "passes/sharding/pipeline/placement.h"

#include "passes/memory/liveness.h"

#include <llvm/ADT/IntEqClasses.h>
#include <llvm/ADT/MapVector.h>

#include <set>

namespace ingot::passes::pipeline {
namespace {

class Placer {
public:
  Placer(const Flow& flow, const Chunks& trunk)
      : flow_(flow), chunks_(flow.nodes().size(), -1), last_(trunk.back()) {
    for (auto [node, chunk] : llvm::zip(flow.trunk(), trunk))
      chunks_[node] = chunk;
  }

  Chunks run() && {
    for (auto [position, node] : llvm::enumerate(flow_.nodes()))
      if (!node.isBackward)
        settle(position, forwardChunkOf(position));
    const Chunks floors = floorsOfBackward();
    for (auto [position, node] : llvm::enumerate(flow_.nodes()))
      if (node.isBackward)
        settle(position, backwardChunkOf(node, floors[position]));
    return std::move(chunks_);
  }

private:
  int chunkOf(Value source) const { return chunks_[flow_.nodeOf(source)]; }
  bool isActivation(Value source) const { return !flow_.nodes()[flow_.nodeOf(source)].isBackward; }

  void settle(size_t position, int chunk) {
    const Flow::Node& node = flow_.nodes()[position];
    chunks_[position] = chunk;
    for (const Value input : node.inputs)
      if (isActivation(input))
        places_[input.getAsOpaquePointer()].insert({chunkOf(input), chunk});
    for (const mlir::StringAttr weight : node.weights)
      places_[weight.getAsOpaquePointer()].insert(chunk);
  }

  int forwardChunkOf(size_t position) const {
    int chunk = std::max(chunks_[position], 0);
    for (const Value input : flow_.nodes()[position].inputs)
      chunk = std::max(chunk, chunkOf(input));
    return chunk;
  }

  /// A gradient never returns to a later chunk. So a node that reads an early activation must not
  /// go there while its users still need later ones: each wants at least the chunk that made the
  /// largest activation it reads.
  Chunks floorsOfBackward() const {
    Chunks floors(chunks_.size());
    for (const size_t position : llvm::reverse(llvm::seq(chunks_.size()))) {
      const Flow::Node& node = flow_.nodes()[position];
      if (!node.isBackward)
        continue;
      // The bytes of that activation, and its chunk. A scalar is no reason to be anywhere.
      std::pair<int64_t, int> largest = {sizeof(float) + 1, 0};
      for (const Value input : node.inputs)
        if (isActivation(input))
          largest = std::max(largest, {flow_.bytesToSend(input), chunkOf(input)});
      floors[position] = largest.first == Flow::kUnsendable
                             ? largest.second
                             : std::max(floors[position], largest.second);
      for (const Value input : node.inputs)
        floors[flow_.nodeOf(input)] = std::max(floors[flow_.nodeOf(input)], floors[position]);
    }
    return floors;
  }

  /// The last chunk up to `bound` that has an activation or a weight; -1 if there is none.
  int lastWith(const void* thing, int bound) {
    const std::set<int>& places = places_[thing];
    const auto after = places.upper_bound(bound);
    return after == places.begin() ? -1 : *std::prev(after);
  }

  int backwardChunkOf(const Flow::Node& node, int floor) {
    int bound = last_;
    SmallVector<Value> activations;
    for (const Value input : node.inputs) {
      if (isActivation(input)) {
        activations.push_back(input);
        places_[input.getAsOpaquePointer()].insert(chunkOf(input));
      } else {
        bound = std::min(bound, chunkOf(input));
      }
    }
    // The bytes that need not be sent to a chunk, and that chunk.
    std::pair<int64_t, int> best = {0, -1};
    for (const Value activation : activations) {
      const int chunk = lastWith(activation.getAsOpaquePointer(), bound);
      int64_t bytes = 0;
      for (const Value other : activations)
        if (places_[other.getAsOpaquePointer()].contains(chunk))
          bytes += flow_.bytesToSend(other);
      best = std::max(best, {bytes, chunk});
    }
    if (activations.empty())
      for (const mlir::StringAttr weight : node.weights)
        best.second = std::max(best.second, lastWith(weight.getAsOpaquePointer(), bound));
    return best.second < 0 ? bound : std::min(std::max(best.second, floor), bound);
  }

  const Flow& flow_;
  Chunks chunks_;
  int last_;
  /// The chunks that have each activation and each weight.
  llvm::DenseMap<const void*, std::set<int>> places_;
};

/// For each node, the earliest chunk that it could move to.
Chunks earliestChunks(const Flow& flow, const Chunks& chunks) {
  const auto isBackward = [&](Value x) { return flow.nodes()[flow.nodeOf(x)].isBackward; };
  Chunks earliest(chunks.size());
  for (const size_t position : llvm::reverse(llvm::seq(chunks.size()))) {
    const Flow::Node& node = flow.nodes()[position];
    if (!node.isBackward || node.written || !node.weights.empty() ||
        !llvm::all_of(node.inputs, isBackward))
      earliest[position] = chunks[position];
    for (const Value input : node.inputs)
      earliest[flow.nodeOf(input)] = std::max(earliest[flow.nodeOf(input)], earliest[position]);
  }
  return earliest;
}

/// How many of the `movable` nodes, which are in `chunk`, should stay there.
size_t bestBorder(const Flow& flow, const Chunks& chunks, ArrayRef<size_t> movable, int chunk) {
  const auto indexOf = [&](size_t node) -> int64_t {
    const size_t* found = llvm::lower_bound(movable, node);
    return found != movable.end() && *found == node ? found - movable.begin() : -1;
  };
  // A value is sent if the border is after its node, and not after its last user in another chunk.
  llvm::MapVector<Value, LiveRange> sent;
  for (auto [position, node] : llvm::enumerate(flow.nodes())) {
    const int64_t last = chunks[position] < chunk ? std::ssize(movable) : indexOf(position);
    if (!node.isBackward || last < 0)
      continue;
    for (const Value input : node.inputs) {
      if (chunks[flow.nodeOf(input)] < chunk)
        continue;
      const LiveRange own = {flow.bytesToSend(input), indexOf(flow.nodeOf(input)) + 1, last};
      LiveRange& range = sent.try_emplace(input, own).first->second;
      range.last = std::max(range.last, last);
    }
  }
  // A product that moves upsets the balance.
  auto costs = llvm::to_vector(llvm::make_second_range(sent));
  for (auto [index, node] : llvm::enumerate(movable))
    costs.push_back({flow.nodes()[node].worthInBytes, 0, static_cast<int64_t>(index)});
  const std::vector<int64_t> bytes = liveBytes(costs, std::ssize(movable) + 1);
  return std::ranges::min_element(bytes) - bytes.begin();
}

/// The nodes in groups that share no value, each in order.
std::vector<SmallVector<size_t>> groupsOf(const Flow& flow, ArrayRef<size_t> nodes) {
  llvm::IntEqClasses classes(flow.nodes().size());
  for (const size_t node : nodes)
    for (const Value input : flow.nodes()[node].inputs)
      classes.join(node, flow.nodeOf(input));
  llvm::MapVector<unsigned, SmallVector<size_t>> groups;
  for (const size_t node : nodes)
    groups[classes.findLeader(node)].push_back(node);
  const auto members = llvm::make_second_range(groups);
  return {members.begin(), members.end()};
}

} // namespace

Chunks placeNodes(const Flow& flow, const Chunks& trunk) { return Placer(flow, trunk).run(); }

void shortenMessages(const Flow& flow, Chunks& chunks) {
  const Chunks earliest = earliestChunks(flow, chunks);
  for (int chunk = *llvm::max_element(chunks); chunk > 0; --chunk) {
    const auto movable = llvm::filter_to_vector(llvm::seq(chunks.size()), [&](size_t node) {
      return chunks[node] == chunk && earliest[node] < chunk;
    });
    for (const SmallVector<size_t>& group : groupsOf(flow, movable))
      for (const size_t node : llvm::drop_begin(group, bestBorder(flow, chunks, group, chunk)))
        --chunks[node];
  }
}

} // namespace ingot::passes::pipeline
