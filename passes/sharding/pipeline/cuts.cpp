#include "passes/sharding/pipeline/cuts.h"

#include "ir/target.h"
#include "passes/memory/liveness.h"

#include <llvm/ADT/MapVector.h>

#include <numeric>

namespace ingot::passes::pipeline {
namespace {

/// A value crosses a cut, and its gradient comes back. Stages tend to be on different machines,
/// whose links are slower than the cost model's.
constexpr double kCrossings = 2;
constexpr double kSlowerLinks = 4;
/// Over a bound, for the rounding of sums.
constexpr double kMargin = 1 + 1e-9;

std::vector<int64_t> bytesAcrossCuts(const Flow& flow, const Symbols& symbols) {
  std::vector<int64_t> positions(flow.nodes().size());
  llvm::MapVector<const void*, LiveRange> ranges;
  for (auto [index, node] : llvm::enumerate(flow.trunk())) {
    const int64_t here = positions[node] = static_cast<int64_t>(index);
    for (const Value input : flow.nodes()[node].inputs)
      ranges[input.getAsOpaquePointer()] = {flow.bytesToSend(input),
                                            positions[flow.nodeOf(input)] + 1, here};
    // A weight that both sides read has a gradient to send.
    for (const mlir::StringAttr weight : flow.nodes()[node].weights) {
      const auto type = mlir::cast<mlir::ShapedType>(symbols.state(weight).getType());
      const LiveRange first = {type.getNumElements() * bytesOf(type.getElementType()), here + 1};
      ranges.try_emplace(weight.getAsOpaquePointer(), first).first->second.last = here;
    }
  }
  return liveBytes(llvm::to_vector(llvm::make_second_range(ranges)), std::ssize(flow.trunk()));
}

std::vector<double> secondsBeforeCuts(const Flow& flow) {
  Chunks apart(flow.trunk().size());
  std::iota(apart.begin(), apart.end(), 0);
  std::vector<double> seconds(apart.size() + 1);
  for (auto [node, position] : llvm::zip(flow.nodes(), placeNodes(flow, apart)))
    seconds[position + 1] += node.seconds;
  std::partial_sum(seconds.begin(), seconds.end(), seconds.begin());
  return seconds;
}

/// The sum of this over the chunks is ruled by the slowest, and yet evens out the others.
double badnessOf(double share) {
  const double fourth = share * share * share * share;
  return fourth * fourth;
}

} // namespace

Cutter::Cutter(const Flow& flow, mlir::ModuleOp module, const Symbols& symbols)
    : flow_(flow), crossing_(bytesAcrossCuts(flow, symbols)), before_(secondsBeforeCuts(flow)),
      secondsPerByte_(kCrossings * kSlowerLinks / Target::of(module).rates.networkBytes) {
  for (size_t position = 1; position < crossing_.size(); ++position)
    if (crossing_[position] < Flow::kUnsendable)
      allowed_.push_back(position);
}

Chunks Cutter::chunksFrom(ArrayRef<size_t> cuts) const {
  Chunks chunks;
  for (const size_t position : llvm::seq(flow_.trunk().size()))
    chunks.push_back(static_cast<int>(llvm::upper_bound(cuts, position) - cuts.begin()));
  return chunks;
}

Chunks Cutter::balanced(int count) const {
  const size_t length = crossing_.size();
  std::vector<size_t> places = {0};
  llvm::copy_if(allowed_, std::back_inserter(places), [&](size_t at) {
    return (at == 1 || crossing_[at] <= crossing_[at - 1]) &&
           (at + 1 == length || crossing_[at] <= crossing_[at + 1]);
  });
  // A few narrow places leave too little choice.
  if (std::cmp_less(places.size(), 2 * count)) {
    places.resize(1);
    llvm::append_range(places, allowed_);
  }
  places.push_back(length);

  // What crosses every cut, such as a tied weight, makes none of them worse.
  int64_t least = INT64_MAX;
  for (const size_t at : allowed_)
    least = std::min(least, crossing_[at]);
  const auto delayAt = [&](size_t at) {
    return at == 0 || at == length ? 0
                                   : static_cast<double>(crossing_[at] - least) * secondsPerByte_;
  };
  const double even = before_.back() / count;
  const auto shareOf = [&](size_t start, size_t end) {
    return (before_[places[end]] - before_[places[start]]) / even;
  };
  const auto badnessBetween = [&](size_t start, size_t end) {
    return badnessOf(shareOf(start, end) +
                     ((delayAt(places[start]) + delayAt(places[end])) / even));
  };

  // A quick cut bounds the badness. No chunk ends where even perfect others would exceed that.
  const size_t last = places.size() - 1;
  double bound = 0;
  for (size_t chunk = 1, start = 0; std::cmp_less_equal(chunk, count); ++chunk) {
    size_t end = std::cmp_equal(chunk, count) ? last : start + 1;
    while (end + count - chunk < last &&
           shareOf(0, end) + shareOf(0, end + 1) < 2 * static_cast<double>(chunk))
      ++end;
    bound += badnessBetween(std::exchange(start, end), end);
  }
  const auto isHopeless = [&](int chunks, size_t end) {
    const int others = std::max(count - chunks, 1);
    return (chunks * badnessOf(shareOf(0, end) / chunks)) +
               (others * badnessOf(shareOf(end, last) / others)) >
           kMargin * bound;
  };

  // For c + 1 chunks that end at each place: their least badness, and where the last begins.
  std::vector best(count, std::vector<std::pair<double, size_t>>(places.size(), {HUGE_VAL, 0}));
  for (int chunk = 0; chunk < count; ++chunk) {
    for (size_t end = chunk + 1; end < places.size(); ++end) {
      if (isHopeless(chunk + 1, end))
        continue;
      for (size_t start = chunk == 0 ? 1 : end; std::cmp_greater(start--, chunk);) {
        if (badnessOf(shareOf(start, end)) > std::min(best[chunk][end].first, kMargin * bound))
          break;
        const double own = badnessBetween(start, end);
        best[chunk][end] = std::min(best[chunk][end],
                                    {own + (chunk == 0 ? 0 : best[chunk - 1][start].first), start});
      }
    }
  }
  std::vector<size_t> cuts(count - 1);
  for (size_t chunk = count - 1, end = last; chunk > 0; --chunk) {
    end = best[chunk][end].second;
    cuts[chunk - 1] = places[end];
  }
  return chunksFrom(cuts);
}

Chunks Cutter::following(const WeightChunks& known) const {
  std::vector<size_t> cuts;
  // The next cut comes after the last weight that the current chunk has.
  size_t earliest = 0;
  for (auto [position, node] : llvm::enumerate(flow_.trunk())) {
    for (const mlir::StringAttr weight : flow_.nodes()[node].weights) {
      const auto places = known.find(weight);
      if (places == known.end())
        continue;
      const auto next = places->second.lower_bound(static_cast<int>(cuts.size()));
      if (next == places->second.end())
        continue;
      if (std::cmp_greater(*next, cuts.size()) && earliest <= position) {
        const auto window = ArrayRef(crossing_).slice(earliest, position + 1 - earliest);
        if (const int64_t* narrowest = llvm::min_element(window); *narrowest < Flow::kUnsendable)
          cuts.resize(*next, narrowest - crossing_.data());
      }
      earliest = position + 1;
    }
  }
  return chunksFrom(cuts);
}

} // namespace ingot::passes::pipeline
