#include "passes/debug/interpreted_run.h"

#include "ir/sharding.h"

#include <cmath>

namespace ingot::passes {

using namespace ir;

namespace {

bool areSame(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

/// For each position of a rank's axis, its position on the whole axis; -1 for padding.
std::vector<int64_t> positionsOf(SplitAttr split, RankGroup group, int64_t rank) {
  std::vector<int64_t> positions;
  int64_t start = 0;
  for (int64_t length : split.getSegments()) {
    const int64_t part = llvm::divideCeilSigned(length, group.size);
    for (int64_t i : llvm::seq(part)) {
      const int64_t position = group.positionOf(rank) * part + i;
      positions.push_back(position < length ? start + position : -1);
    }
    start += length;
  }
  return positions;
}

/// For each element that the splits leave to a rank, its position in the whole; -1 for padding.
std::vector<int64_t> placesOf(ShardingAttr sharding, MeshAttr mesh, int64_t rank) {
  std::vector<int64_t> places = {0};
  for (auto [axis, size] : llvm::enumerate(sharding.getShape())) {
    std::vector<int64_t> positions(llvm::seq(size).begin(), llvm::seq(size).end());
    for (const SplitAttr split : sharding.getSplits())
      if (std::cmp_equal(split.getAxis(), axis))
        positions = positionsOf(split, mesh.group(split.getMeshAxes()), rank);
    std::vector<int64_t> inner;
    for (int64_t outer : places)
      for (int64_t position : positions)
        inner.push_back(outer < 0 || position < 0 ? -1 : outer * size + position);
    places = std::move(inner);
  }
  return places;
}

} // namespace

InterpretedRun::InterpretedRun(mlir::ModuleOp module, const Options& options)
    : module_(module), symbols_(module), options_(options), data_(meshOf(module).group(kDataAxes)),
      ranks_(meshOf(module).ranks(), Interpreter(module, options.fp64)) {
  ranks_.front().observer = options.observer;
  run(Phase::initialize, {});
}

void InterpretedRun::set(llvm::StringRef state, const std::vector<double>& elements) {
  for (Interpreter& rank : ranks_)
    if (auto found = rank.state.find(state); found != rank.state.end())
      found->second.elements = elements;
}

std::vector<double> InterpretedRun::randomStream(int64_t microBatch) const {
  return {static_cast<double>(options_.seed & UINT32_MAX),
          static_cast<double>(options_.seed >> 32U), static_cast<double>(steps_),
          static_cast<double>(microBatch)};
}

Arrays InterpretedRun::run(Phase phase, const NamedArrays& inputs, llvm::StringRef step) {
  const Function function = symbols_.entry(step, phase);
  return function ? run(function, inputs) : Arrays();
}

Arrays InterpretedRun::run(Function entry, const NamedArrays& inputs) {
  set(kRandomStream, randomStream(0));
  set(kMicroBatch, {0});
  const std::vector<Arrays> results =
      Interpreter::runTogether(ranks_, entry, std::vector(ranks_.size(), inputs));
  for (const Arrays& other : results)
    for (auto [first, own] : llvm::zip(results.front(), other))
      if (!llvm::equal(first.elements, own.elements, areSame))
        flaws_.push_back("the ranks disagree on the results of " + entry.getSymName().str());
  return results.front();
}

std::vector<Arrays> InterpretedRun::runRound(Function entry, int64_t round,
                                             ArrayRef<NamedArrays> microBatches) {
  // An accumulation adds the values of all ranks that have a copy of its state.
  std::vector<NamedArrays> terms(ranks_.size());
  std::vector<NamedArrays> inputs;
  const std::vector<Interpreter> before = ranks_;
  set(kMicroBatch, {static_cast<double>(round)});
  for (auto [number, rank] : llvm::enumerate(ranks_)) {
    const int64_t position = data_.positionOf(number);
    inputs.push_back(microBatches[position]);
    if (auto stream = rank.state.find(kRandomStream); stream != rank.state.end())
      stream->second.elements = randomStream(round * data_.size + position);
    rank.observer = [&, number = number](Operation& op, const Frame& frame) {
      if (auto sum = mlir::dyn_cast<AccumulateOp>(op))
        terms[number][sum.getState().str()] = frame[sum.getValue()];
      if (before[number].observer)
        before[number].observer(op, frame);
    };
  }
  std::vector<Arrays> results = Interpreter::runTogether(ranks_, entry, inputs);

  const Frame rounding(options_.fp64);
  for (auto [number, rank] : llvm::enumerate(ranks_)) {
    rank.observer = before[number].observer;
    for (const auto& [name, own] : terms[number]) {
      StateOp state = symbols_.state(name);
      const RankGroup copies = meshOf(state).group(replicaAxesOf(state));
      if (copies.size == 1)
        continue;
      Array& sum = rank.state.at(name) =
          round == 0 ? Array(own.shape) : before[number].state.at(name);
      for (int64_t position : llvm::seq(copies.size))
        for (auto [total, term] :
             llvm::zip(sum.elements, terms[copies.member(number, position)].at(name).elements))
          total = rounding.round(total + term, mlir::getElementTypeOrSelf(state.getType()));
    }
  }
  return results;
}

Observation InterpretedRun::step(llvm::StringRef name, ArrayRef<NamedArrays> microBatches) {
  const auto count = static_cast<double>(microBatches.size());
  const auto report = [&](Purpose purpose) { return symbols_.state(StateId::of(name, purpose)); };
  const bool hasBackward = report(Purpose::loss_sum);
  const bool isGuarded = report(Purpose::grad_norm);
  double losses = 0;
  set(kMicroBatches, {count});
  for (Phase phase : {Phase::count, Phase::accumulate}) {
    const Function entry = symbols_.entry(name, phase);
    for (int64_t round = 0; entry && round < std::ssize(microBatches) / data_.size; ++round) {
      const std::vector<Arrays> results =
          runRound(entry, round, microBatches.drop_front(round * data_.size));
      for (int64_t position :
           llvm::seq(phase == Phase::accumulate && !hasBackward ? data_.size : 0))
        losses += results[data_.member(0, position)].front().elements.front();
    }
  }
  if (isGuarded)
    run(Phase::apply, {}, name);
  ++steps_;

  if (hasBackward)
    losses = wholeOf(report(Purpose::loss_sum)).front();
  Observation seen = {{"loss", {static_cast<float>(losses / count)}}};
  for (StateOp state : module_.getOps<StateOp>()) {
    const Role role = state.getRole();
    if (role == Role::control || state.getStep().value_or(name) != name)
      continue;
    const StateId id = StateId::of(state);
    const std::string key = id.step.empty() ? state.getSymName().str() : id.label();
    // States that are not observed are assembled too, in order to find their flaws.
    std::vector<float> whole = wholeOf(state);
    if (role == Role::output || (role == Role::gradient && hasBackward))
      seen[stringifyRole(role).str() + "/" + key] = std::move(whole);
    else if (isGuarded && (role == Role::parameter || role == Role::user))
      seen[(role == Role::user ? "state/" : "weight/") + key] = std::move(whole);
    else if (id.purpose == Purpose::loss || id.purpose == Purpose::grad_norm)
      seen[key] = std::move(whole);
  }
  return seen;
}

std::vector<float> InterpretedRun::wholeOf(StateOp state) {
  const std::string name = state.getSymName().str();
  const MeshAttr mesh = meshOf(state);
  const ShardingAttr sharding = shardingOf(state);
  const RankGroup summed = mesh.group(sharding.getPartial());
  const bool isFlat = !sharding.getSplits().empty() && sharding.getSplits().back().isFlat();
  const RankGroup shards =
      isFlat ? mesh.group(sharding.getSplits().back().getMeshAxes()) : RankGroup();
  // An output, or an input's gradient, comes from each data rank's own micro-batch.
  const bool isOwn = state.getRole() == Role::output ||
                     (state.getRole() == Role::gradient && !isWeightGradient(state));
  std::vector<float> whole(product(sharding.getShape()), NAN);
  std::vector<bool> isKnown(whole.size());
  bool agree = true;
  bool isPaddingZero = true;
  for (int64_t rank : llvm::seq(std::ssize(ranks_))) {
    if (isOwn && data_.positionOf(rank) != data_.size - 1)
      continue;
    const std::vector<int64_t> places = placesOf(sharding, mesh, rank);
    const int64_t held = std::ssize(ranks_[rank].state.at(name).elements);
    const int64_t first = shards.positionOf(rank) * held;
    std::vector<double> sums(held);
    for (int64_t position : llvm::seq(summed.size))
      for (auto [sum, term] :
           llvm::zip(sums, ranks_[summed.member(rank, position)].state.at(name).elements))
        sum += term;
    for (int64_t i = 0; i < std::min(held, std::ssize(places) - first); ++i) {
      const auto element = static_cast<float>(sums[i]);
      const int64_t place = places[first + i];
      if (place < 0) {
        isPaddingZero &= element == 0;
        continue;
      }
      agree &= !isKnown[place] || areSame(whole[place], element);
      whole[place] = element;
      isKnown[place] = true;
    }
  }
  if (!agree)
    flaws_.push_back("the ranks disagree on " + name);
  if (!isPaddingZero)
    flaws_.push_back("the padding of " + name + " is not zero");
  return whole;
}

} // namespace ingot::passes
