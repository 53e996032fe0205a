#include "frontend/layout/profile.h"

#include "passes/memory/ladder.h"
#include "passes/memory/liveness.h"
#include "passes/sharding/pipeline/cuts.h"
#include "runtime/base/timetable.h"

#include <llvm/ADT/MapVector.h>

namespace ingot::layouts {
namespace {

using namespace ir;
using passes::ValueGraph;
namespace pipeline = passes::pipeline;

std::optional<Exchange> exchangeOf(Operation* op) {
  const auto axes =
      mlir::isa<Collective>(op) ? op->getAttrOfType<MeshAxesAttr>("mesh_axes") : nullptr;
  // Those among the data ranks, and those that nothing waits for, are a few numbers each.
  if (!axes || bitEnumContainsAny(axes.getValue(), MeshAxes::data) || op->hasAttr(kDeferred))
    return std::nullopt;
  const ExchangeKind kind = mlir::isa<AllGatherOp>(op)   ? ExchangeKind::allGather
                            : mlir::isa<AllToAllOp>(op)  ? ExchangeKind::allToAll
                            : mlir::isa<AllReduceOp>(op) ? ExchangeKind::allReduce
                                                         : ExchangeKind::reduceScatter;
  const int64_t bytes = std::max(bytesOf(op->getOperand(0)), bytesOf(op->getResult(0)));
  return Exchange{kind, axes.getValue(), static_cast<double>(bytes)};
}

double kernelSecondsOf(Operation* op, double movedBytes, const Cluster& cluster) {
  const auto flops = static_cast<double>(costOf(op).flops);
  RateKind kind = RateKind::f32;
  if (const Type type = flops > 0 ? elementOf(op->getOperand(0)) : Type(); type && isNarrow(type))
    kind = mlir::isa<AttentionOp, AttentionGradOp>(op) ? RateKind::attention
           : isFp8(type)                               ? RateKind::fp8
                                                       : RateKind::half;
  return kernelSeconds(cluster, kind, flops, movedBytes);
}

double bytesOfState(StateOp state) {
  const auto type = mlir::cast<mlir::ShapedType>(state.getType());
  return static_cast<double>(type.getNumElements() * bytesOf(type.getElementType()));
}

void add(Weights& sum, const Weights& more) {
  for (const auto member : {&Weights::parameters, &Weights::gradients, &Weights::optimizer,
                            &Weights::copies, &Weights::asRead, &Weights::tensors})
    sum.*member += more.*member;
  sum.largestParameter = std::max(sum.largestParameter, more.largestParameter);
}

class Profiler {
public:
  Profiler(mlir::ModuleOp module, const Cluster& cluster, const Sharding& sharding)
      : module_(module), graph_(entriesOf(module, Phase::accumulate).front()) {
    timeNodes(cluster, sharding);
    findReruns();
    findParameters();
    for (Function apply : entriesOf(module, Phase::apply))
      for (MatmulOp product : apply.getOps<MatmulOp>())
        profile_.updateProducts += kernelSecondsOf(product, 0, cluster);
    for (Function entry : module.getOps<Function>())
      profile_.ops += std::ssize(entry.front().getOperations());
    profile_.roundsApart = !Target::of(module).fusesIntoMatmul;
  }

  StepProfile run(const std::set<int>& chunkCounts) && {
    profile_.cuts[1] = chunksOf(uncut(), 1);
    const Symbols symbols(module_);
    const pipeline::Flow flow(graph_.entry, symbols);
    if (flow.trunk().empty())
      return std::move(profile_);
    const pipeline::Cutter cutter(flow, module_, symbols);
    for (const int count : chunkCounts)
      if (count > 1 && std::cmp_less_equal(count, cutter.mostChunks()))
        profile_.cuts[count] =
            chunksOf(cutOf(flow, placeNodes(flow, cutter.balanced(count))), count);
    return std::move(profile_);
  }

private:
  struct Parameter {
    Weights::Kind kind = Weights::dense;
    Weights weights = {};
  };

  /// The chunk of each node, and those of the weights. The first has the weights that none reads.
  struct Cut {
    std::vector<int> nodes;
    pipeline::WeightChunks weights;
  };

  void timeNodes(const Cluster& cluster, const Sharding& sharding) {
    std::map<std::tuple<ExchangeKind, MeshAxes, double>, double> exchanges;
    for (const ValueGraph::Node& node : graph_.nodes) {
      double& seconds = seconds_.emplace_back();
      if (const std::optional<Exchange> exchange = exchangeOf(node.op)) {
        seconds = exchange->seconds(cluster, sharding);
        exchanges[{exchange->kind, exchange->axes, exchange->bytes}] += node.runs;
      } else if (node.seconds > 0) {
        seconds = kernelSecondsOf(node.op, node.movedBytes, cluster);
      }
      seconds *= node.runs;
    }
    for (const auto& [key, times] : exchanges)
      profile_.exchanges.push_back({get<0>(key), get<1>(key), get<2>(key), times});
  }

  /// For each level: the forward nodes that wait for the backward pass, and those that run again.
  void findReruns() {
    const std::array kept = {graph_.saved, keptBySelective(graph_), keptByFull(graph_)};
    double unsavedPeak = 0;
    for (size_t level = 0; level < kept.size(); ++level) {
      llvm::BitVector keeps = kept[level];
      keeps |= graph_.pinned;
      llvm::BitVector needed = graph_.saved;
      auto peak = static_cast<double>(graph_.profile(keeps).peakBytes);
      for (size_t node = graph_.nodes.size(); node-- > 0;) {
        if (needed[node] && keeps[node])
          peak -= static_cast<double>(graph_.nodes[node].bytes);
        else if (needed[node])
          for (const size_t input : graph_.nodes[node].inputs)
            needed[input] = !graph_.nodes[input].backward;
      }
      (waits_[level] = needed) &= keeps;
      (reruns_[level] = needed).reset(keeps);
      unsavedPeak = level == 0 ? peak : unsavedPeak;
      profile_.rerunBytes[level] = std::max(peak - unsavedPeak, 0.0);
    }
  }

  void findParameters() {
    passes::keepWeightCopies(module_);
    const Symbols symbols(module_);
    const int64_t readBytes = bytesOf(kOptions.of(module_).getPrecision());
    for (StateOp state : module_.getOps<StateOp>()) {
      const double bytes = bytesOfState(state);
      if (state.getRole() != Role::parameter) {
        if (const StateOp parameter = symbols.parameterOf(state))
          (state.getRole() == Role::gradient ? parameters_[parameter].weights.gradients
                                             : parameters_[parameter].weights.optimizer) += bytes;
        else
          profile_.otherState += bytes;
        continue;
      }
      auto& [kind, weights] = parameters_[state];
      const bool isOfExperts = llvm::any_of(shardingOf(state).getSplits(), [](SplitAttr split) {
        return split.getMeshAxes() == MeshAxes::expert;
      });
      kind = isOfExperts ? Weights::ofExperts : Weights::dense;
      kind = state->hasAttr(kUnsharded) ? Weights::unsharded : kind;
      const int64_t count = mlir::cast<mlir::ShapedType>(state.getType()).getNumElements();
      weights.parameters = weights.largestParameter = bytes;
      weights.asRead = std::min(bytes, static_cast<double>(count * readBytes));
      weights.copies = state->hasAttr(kKeepsCopy) ? weights.asRead : 0;
      weights.tensors = 1;
    }
  }

  Cut uncut() const { return {std::vector(graph_.nodes.size(), 0), pipeline::WeightChunks()}; }

  /// From the chunks of the flow's nodes. What does not flow is made where it is first needed.
  Cut cutOf(const pipeline::Flow& flow, const pipeline::Chunks& chunks) const {
    Cut cut = uncut();
    llvm::DenseMap<Operation*, int> placed;
    for (auto [node, chunk] : llvm::zip(flow.nodes(), chunks)) {
      for (Operation* op : node.unit->ops)
        placed[op] = chunk;
      for (const mlir::StringAttr weight : node.weights)
        cut.weights[weight].insert(chunk);
    }
    for (size_t node = graph_.nodes.size(); node-- > 0;) {
      cut.nodes[node] = placed.lookup_or(graph_.nodes[node].op, cut.nodes[node]);
      for (const size_t input : graph_.nodes[node].inputs)
        cut.nodes[input] = cut.nodes[node];
    }
    return cut;
  }

  /// A backward node has the weights' turn unless another chunk depends on it.
  std::vector<Turn> turnsOf(ArrayRef<int> chunkOf) const {
    std::vector<Turn> turns(graph_.nodes.size(), Turn::weights);
    for (size_t node = turns.size(); node-- > 0;) {
      if (!graph_.nodes[node].backward)
        turns[node] = Turn::forward;
      for (const size_t input : graph_.nodes[node].inputs)
        if (turns[node] == Turn::backward || chunkOf[input] != chunkOf[node])
          turns[input] = Turn::backward;
    }
    return turns;
  }

  std::vector<Chunk> chunksOf(const Cut& cut, int count) const {
    const ArrayRef<int> chunkOf = cut.nodes;
    const ArrayRef<ValueGraph::Node> nodes = graph_.nodes;
    const std::vector<Turn> turns = turnsOf(chunkOf);
    std::vector<Chunk> chunks(count);
    std::vector<passes::LiveRange> temporaries;
    llvm::BitVector handedOn(nodes.size());
    llvm::BitVector forWeights(nodes.size());
    for (int64_t node = 0; node < std::ssize(nodes); ++node) {
      temporaries.push_back({graph_.saved[node] ? 0 : nodes[node].bytes, node, node});
      for (const size_t input : nodes[node].inputs) {
        if (chunkOf[input] == chunkOf[node])
          temporaries[input].last = node;
        if (turns[node] == Turn::forward && chunkOf[input] != chunkOf[node])
          handedOn.set(input);
        if (turns[node] == Turn::weights && turns[input] == Turn::backward)
          forWeights.set(input);
      }
    }
    const std::vector<int64_t> live = passes::liveBytes(temporaries, std::ssize(nodes));
    for (size_t node = 0; node < nodes.size(); ++node) {
      Chunk& chunk = chunks[chunkOf[node]];
      const auto bytes = static_cast<double>(nodes[node].bytes);
      chunk.turns.at(static_cast<size_t>(turns[node])) += seconds_[node];
      chunk.exchanges += mlir::isa<Collective>(nodes[node].op) ? seconds_[node] : 0;
      for (size_t level = 0; level < waits_.size(); ++level) {
        chunk.saved.at(level) += waits_.at(level)[node] ? bytes : 0;
        chunk.rerun.at(level) += reruns_.at(level)[node] ? seconds_[node] : 0;
      }
      chunk.savedForWeights += forWeights[node] ? bytes : 0;
      chunk.handedOn += handedOn[node] ? bytes : 0;
      chunk.temporaries = std::max(chunk.temporaries, static_cast<double>(live[node]));
    }
    for (const auto& [state, parameter] : parameters_)
      for (const int chunk : cut.weights.lookup_or(StateOp(state).getSymNameAttr(), std::set{0}))
        add(chunks[chunk].weights.at(parameter.kind), parameter.weights);
    return chunks;
  }

  mlir::ModuleOp module_;
  ValueGraph graph_;
  /// For each node.
  std::vector<double> seconds_;
  std::array<llvm::BitVector, 3> waits_, reruns_;
  llvm::MapVector<StateOp, Parameter> parameters_;
  StepProfile profile_;
};

} // namespace

double Exchange::seconds(const Cluster& cluster, const Sharding& sharding) const {
  int64_t stride = 1;
  int64_t size = 1;
  for (const auto& [axis, ranks] : {std::pair{MeshAxes::tensor, sharding.tensorParallel},
                                    {MeshAxes::context, sharding.contextParallel},
                                    {MeshAxes::expert, sharding.expertParallel}}) {
    if (bitEnumContainsAny(axes, axis))
      size *= ranks;
    else if (size == 1)
      stride *= ranks;
  }
  return times * collectiveSeconds(cluster, kind, bytes, stride, size);
}

StepProfile profileOf(mlir::ModuleOp module, const Cluster& cluster, const Sharding& sharding,
                      const std::set<int>& chunkCounts) {
  return Profiler(module, cluster, sharding).run(chunkCounts);
}

} // namespace ingot::layouts
