// Every value that is not finite gets a cause: that of one of its inputs, or else itself. Only a
// cause that reaches the loss, a gradient or a new weight counts, so the -inf of a mask, which a
// softmax turns into zeros, is never blamed for what goes wrong beside it or after it.

#include "frontend/debug/cure.h"
#include "frontend/debug/stepper.h"
#include "ir/analysis/indexing.h"
#include "ir/sharding.h"
#include "runtime/ranks/world.h"

#include <cmath>
#include <tuple>

namespace ingot {
namespace detail {
namespace {

using mlir::Value;

/// How likely a cause is to be the fault; the likeliest comes first.
enum class Suspicion : uint8_t { fault, fedMask, constant, none };

/// Why a value is not finite. Where several causes meet, the least by `<` is inherited.
struct Cause {
  bool operator<(const Cause& other) const {
    return std::tie(suspicion, isMask, position, rank) <
           std::tie(other.suspicion, other.isMask, other.position, other.rank);
  }

  Suspicion suspicion = Suspicion::none;
  /// The value holds only -inf, whatever its cause made.
  bool isMask = false;
  /// The position of the first such value among those that the stepper visits, and the rank that
  /// has it.
  int64_t position = 0;
  int rank = 0;
};

bool looksLikeMask(const Contents& contents) {
  return contents.nans == 0 && contents.positiveInfinities == 0;
}

/// Whether the value is a statistic of attention's softmax. `lse` is infinite for a query that sees
/// no key.
bool isNormaliser(Value value) {
  auto attention = mlir::dyn_cast_or_null<ir::AttentionOp>(computationOf(value));
  return attention && ir::shapeOf(value) == ir::shapeOf(attention.getLse()) &&
         ir::elementOf(value).isF32();
}

/// The input of `value` that is an attention's bias, or null.
Value biasOf(Value value) {
  Value bias;
  if (auto forward = mlir::dyn_cast_or_null<ir::AttentionOp>(computationOf(value)))
    bias = forward.getBias();
  if (auto backward = mlir::dyn_cast_or_null<ir::AttentionGradOp>(computationOf(value)))
    bias = backward.getBias();
  auto argument = bias ? mlir::dyn_cast<mlir::BlockArgument>(ir::stripViews(bias)) : nullptr;
  return argument ? value.getDefiningOp()->getOperand(argument.getArgNumber()) : Value();
}

bool isFromInfiniteConstant(Value value) {
  auto fusion = value.getDefiningOp<ir::FusionOp>();
  if (!fusion)
    return value.getDefiningOp<ir::ConstantOp>();
  return llvm::any_of(fusion.getBody()->getOps<ir::ConstantOp>(), [](ir::ConstantOp constant) {
    return std::isinf(ir::splatOf(constant).value_or(0));
  });
}

std::string nameOf(Value value, const ir::Symbols& symbols) {
  if (auto input = mlir::dyn_cast<mlir::BlockArgument>(value))
    return fmt::format("input '{}'", ir::inputName(input).str());
  if (auto read = value.getDefiningOp<ir::ReadOp>()) {
    ir::StateOp state = symbols.state(read.getState());
    if (state.getRole() == ir::Role::copy)
      return fmt::format("the copy of parameter '{}'", ir::StateId::of(state).parameter.str());
    return fmt::format("{} '{}'", state.getRole() == ir::Role::parameter ? "parameter" : "state",
                       read.getState().str());
  }
  mlir::Operation* op = computationOf(value);
  return (op ? op : value.getDefiningOp())->getName().stripDialect().str();
}

mlir::Location locationOf(Value value) {
  mlir::Operation* op = computationOf(value);
  return op ? op->getLoc() : value.getLoc();
}

/// Follows the causes through one run of an entry point, on all ranks together.
class Inquiry {
public:
  explicit Inquiry(const Stepper& stepper) : world_(stepper.world()), symbols_(stepper.module()) {}

  void visit(Value value, const std::vector<float>& elements) {
    const Contents contents = contents_[value] = contentsOf(value, elements);
    const Cause inherited = inheritedBy(value);
    values_.push_back(value);
    if (contents.nonFinite() == 0 || (contents.nans == 0 && isNormaliser(value)))
      return;
    Cause cause = isAtFault(value, contents, inherited) ? ownCause(value, contents) : inherited;
    cause.isMask = looksLikeMask(contents);
    causes_[value] = cause;
  }

  /// The cause that reaches the entry point's results. All ranks get the same answer.
  Cause verdict(ir::Function entry, ir::Phase phase) const {
    Cause first;
    for (ir::WriteOp write : entry.getOps<ir::WriteOp>()) {
      ir::StateOp state = symbols_.state(write.getState());
      const std::optional<ir::Purpose> purpose = ir::StateId::of(state).purpose;
      const bool counts = phase == ir::Phase::apply
                              ? purpose == ir::Purpose::grad_norm || purpose == ir::Purpose::trial
                              : state.getRole() != ir::Role::output;
      Cause cause = causes_.lookup(write.getValue());
      cause.isMask = false;
      if (counts)
        first = std::min(first, cause);
    }
    return std::ranges::min(world_.allGather(first), std::less<>());
  }

  Value culprit(const Cause& cause) const { return values_[cause.position]; }

  Blame describe(const Cause& cause) const {
    const Value value = culprit(cause);
    std::vector<Contents> contents;
    for (const Value input : inputsOf(value))
      contents.push_back(contents_.at(input));
    contents.push_back(contents_.at(value));
    world_.broadcast(std::as_writable_bytes(std::span(contents)), cause.rank);

    const ir::Origin origin = ir::Origin::of(locationOf(value));
    mlir::Operation* op = computationOf(value);
    return {.op = nameOf(value, symbols_),
            .file = origin.file,
            .line = origin.line,
            .path = origin.path,
            .phase =
                op && op->hasAttr(ir::kBackward) ? Blame::Phase::backward : Blame::Phase::forward,
            .rank = cause.rank,
            .result = contents.back(),
            .inputs = {contents.begin(), contents.end() - 1}};
  }

private:
  Cause inheritedBy(Value value) const {
    Cause first;
    for (const Value input : inputsOf(value))
      if (const Cause cause = causes_.lookup(input); !(cause.isMask && input == biasOf(value)))
        first = std::min(first, cause);
    if (auto collective = value.getDefiningOp<ir::Collective>()) {
      const ir::RankGroup group = collective.group();
      const std::vector<Cause> all = world_.allGather(first);
      for (const int64_t position : llvm::seq(group.size))
        first = std::min(first, all[group.member(world_.rank(), position)]);
    }
    if (first.suspicion == Suspicion::none && isFromInfiniteConstant(value))
      return {Suspicion::constant, true, std::ssize(values_), world_.rank()};
    return first;
  }

  bool isAtFault(Value value, const Contents& contents, const Cause& inherited) const {
    if (inherited.suspicion == Suspicion::none)
      return true;
    if (inherited.suspicion == Suspicion::constant && contents.nans > 0)
      return true;
    // Masked scores can overflow too.
    const llvm::SmallVector<Value> inputs = inputsOf(value);
    return inherited.isMask && mlir::isa_and_nonnull<ir::CastOp>(computationOf(value)) &&
           inputs.size() == 1 && contents_.at(inputs.front()).elements == contents.elements &&
           contents_.at(inputs.front()).nonFinite() < contents.nonFinite();
  }

  Cause ownCause(Value value, const Contents& contents) {
    // The backward pass may run a forward op again, and the first run is the one to name.
    for (const int64_t position : faults_)
      if (const Value earlier = values_[position];
          locationOf(earlier) == locationOf(value) && contents_.at(earlier) == contents)
        return causes_.at(earlier);
    faults_.push_back(std::ssize(values_) - 1);
    const bool isFed = !value.getDefiningOp() || value.getDefiningOp<ir::ReadOp>();
    return {isFed && looksLikeMask(contents) ? Suspicion::fedMask : Suspicion::fault, false,
            faults_.back(), world_.rank()};
  }

  const World& world_;
  ir::Symbols symbols_;
  std::vector<Value> values_;
  llvm::DenseMap<Value, Contents> contents_;
  llvm::DenseMap<Value, Cause> causes_;
  /// The positions of the values that are their own cause.
  std::vector<int64_t> faults_;
};

struct Finding {
  Blame blame;
  /// Absent if the value was not computed, so that no precision would help.
  std::optional<mlir::Location> computedAt;
};

std::optional<Finding> findFault(const Replay& replay, const StepSource& source) {
  Stepper stepper(replay, source.copy(), replay.lossScale);
  const ir::RankGroup data = {ir::meshOf(source.module()).group(ir::kDataAxes).stride,
                              replay.program.dataRanks()};
  for (const ir::Phase phase : {ir::Phase::count, ir::Phase::accumulate, ir::Phase::apply}) {
    const int64_t rounds = phase == ir::Phase::apply ? 1 : std::ssize(replay.microBatches);
    for (int round = 0; stepper.entry(phase) && round < rounds; ++round) {
      Inquiry inquiry(stepper);
      stepper.run(phase, round, [&](Value value, const std::vector<float>& elements) {
        inquiry.visit(value, elements);
      });
      const Cause cause = inquiry.verdict(stepper.entry(phase), phase);
      if (cause.suspicion == Suspicion::none)
        continue;
      Finding finding = {inquiry.describe(cause)};
      finding.blame.microBatch = static_cast<int>(round * data.size + data.positionOf(cause.rank));
      if (phase == ir::Phase::apply)
        finding.blame.phase = Blame::Phase::update;
      if (const Value culprit = inquiry.culprit(cause); computationOf(culprit))
        finding.computedAt = locationOf(culprit);
      return finding;
    }
  }
  return std::nullopt;
}

std::string describe(const Contents& contents) {
  std::string text = fmt::format("{} of {}", contents.elements, toString(contents.dtype));
  if (contents.nonFinite() < contents.elements)
    text += fmt::format(", from {:.4g} to {:.4g}", contents.least, contents.greatest);
  for (const auto& [count, what] :
       {std::pair(contents.nans, "NaN"), std::pair(contents.positiveInfinities, "+inf"),
        std::pair(contents.negativeInfinities, "-inf")})
    if (count > 0)
      text += fmt::format(", {} {}", count, what);
  return text;
}

} // namespace
} // namespace detail

std::optional<Blame> blame(const Replay& replay, const BlameOptions& options) {
  const detail::StepSource source(replay);
  std::optional<detail::Finding> finding = detail::findFault(replay, source);
  if (!finding)
    return std::nullopt;
  finding->blame.step = replay.number;
  finding->blame.lossScale = replay.lossScale;
  if (options.findCure && finding->computedAt)
    finding->blame.fp32 = detail::findCure(replay, source, *finding->computedAt);
  return std::move(finding->blame);
}

std::string toString(const Blame& blame) {
  constexpr std::array kPhases = {"the forward pass", "the backward pass", "the update"};
  const std::string place =
      blame.file.empty() ? "" : fmt::format("{}:{}: ", blame.file, blame.line);
  std::string text = fmt::format(
      "{}error: the first value that is not finite comes from {}, in {}\n", place,
      blame.op == "cast" ? fmt::format("rounding to {}", toString(blame.result.dtype)) : blame.op,
      kPhases.at(static_cast<size_t>(blame.phase)));
  if (!blame.path.empty())
    text += fmt::format("{}note: inside {}\n", place, blame.path);
  text += fmt::format("  step {}, micro-batch {}, rank {}, loss scale {}\n", blame.step,
                      blame.microBatch, blame.rank, blame.lossScale);
  for (const Contents& input : blame.inputs)
    text += fmt::format("  input:  {}\n", detail::describe(input));
  text += fmt::format("  result: {}", detail::describe(blame.result));
  if (!blame.fp32.empty())
    text += fmt::format("\n16 bits are the cause: the step is sound with --fp32 {}",
                        fmt::join(blame.fp32, " --fp32 "));
  if (!blame.fp32.empty() && blame.phase == Blame::Phase::backward && blame.lossScale > 1)
    text += "\na lower loss scale may do as well";
  return text;
}

} // namespace ingot
