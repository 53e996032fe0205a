// Steps through a micro-batch in fp32 and in 16 bits, and pairs the values of the two runs by the
// op of the model that they come from.

#include "frontend/debug/stepper.h"
#include "ir/element_types.h"
#include "ir/sharding.h"
#include "passes/debug/wrong_pass.h"
#include "passes/numerics/fp32_regions.h"
#include "training/debug/rehearsal.h"

#include <llvm/ADT/StringMap.h>

#include <cmath>

namespace ingot {
namespace detail {
namespace {

using mlir::Value;

/// This many elements give a tensor's error to within a few percent.
constexpr int64_t kSampleSize = 4096;

/// What is kept of a value.
struct Record {
  double zeroShare() const {
    return static_cast<double>(contents.zeros) / static_cast<double>(contents.elements);
  }

  Contents contents;
  std::vector<float> sample;
  /// Null for an input, a state, or a value that is only moved.
  mlir::Operation* op = nullptr;
  /// The same value in fp32, if that run has it.
  const Record* reference = nullptr;
};

std::vector<float> sampleOf(const std::vector<float>& elements) {
  if (std::ssize(elements) <= kSampleSize)
    return elements;
  // A fixed stride would keep to a few columns.
  constexpr double kGoldenRatio = 0.6180339887498949;
  std::vector<float> sample(kSampleSize);
  for (auto [i, x] : llvm::enumerate(sample)) {
    const double place = std::fmod(static_cast<double>(i) * kGoldenRatio, 1);
    x = elements[static_cast<size_t>(place * static_cast<double>(elements.size()))];
  }
  return sample;
}

/// One run through the first micro-batch. Its ops last as long as it does.
class Examination {
public:
  /// An op's location, its name, whether it is backward, and its result's shape.
  using Key = std::tuple<const void*, const void*, bool, std::vector<int64_t>>;

  Examination(const Replay& replay, mlir::OwningOpRef<mlir::ModuleOp> module, float lossScale) {
    Stepper stepper(replay, std::move(module), lossScale);
    for (int round = 0; round < std::ssize(replay.microBatches); ++round)
      stepper.run(ir::Phase::count, round, nullptr);
    stepper.run(ir::Phase::accumulate, 0, [&](Value value, const std::vector<float>& elements) {
      records[value] = {contentsOf(value, elements), sampleOf(elements), computationOf(value)};
    });
    ir::Function entry = stepper.entry(ir::Phase::accumulate);
    for (ir::WriteOp write : entry.getOps<ir::WriteOp>())
      writes[write.getState()] = write;
    module_ = stepper.releaseModule();
  }

  std::map<Key, std::vector<Record*>> byOp() {
    std::map<Key, std::vector<Record*>> found;
    for (auto& [value, record] : records)
      if (record.op && !mlir::isa<ir::CastOp>(record.op))
        found[{record.op->getLoc().getAsOpaquePointer(), record.op->getName().getAsOpaquePointer(),
               record.op->hasAttr(ir::kBackward), ir::shapeOf(value).vec()}]
            .push_back(&record);
    return found;
  }

  const Record& written(llvm::StringRef state) const {
    return records.find(ir::WriteOp(writes.at(state)).getValue())->second;
  }

  mlir::ModuleOp module() const { return *module_; }

  llvm::MapVector<Value, Record> records;
  llvm::StringMap<ir::WriteOp> writes;

private:
  mlir::OwningOpRef<mlir::ModuleOp> module_;
};

/// Tells the ops of one source line apart by giving each a column, which the passes preserve.
void numberOps(mlir::ModuleOp module) {
  unsigned column = 0;
  module.walk([&](ir::Primitive op) {
    const ir::Origin origin = ir::Origin::of(op->getLoc());
    mlir::MLIRContext* context = op->getContext();
    const mlir::Location place =
        mlir::FileLineColLoc::get(context, origin.file, origin.line, ++column);
    op->setLoc(mlir::NameLoc::get(mlir::StringAttr::get(context, origin.path), place));
  });
}

void pairUp(Examination& half, Examination& full) {
  const std::map<Examination::Key, std::vector<Record*>> references = full.byOp();
  for (const auto& [key, records] : half.byOp())
    if (const auto found = references.find(key);
        found != references.end() && found->second.size() == records.size())
      for (auto [record, reference] : llvm::zip(records, found->second))
        record->reference = reference;
}

std::string layerOf(mlir::Operation* op) {
  const ir::Origin origin = ir::Origin::of(op->getLoc());
  return origin.path.empty() ? passes::lineRegionOf(origin) : origin.path;
}

/// The op that a value is charged to. A cast for a contraction is charged to the contraction, since
/// an fp32 region there would avoid it.
mlir::Operation* ownerOf(Value value) {
  mlir::Operation* op = computationOf(value);
  if ((op && !mlir::isa<ir::CastOp>(op)) || !ir::isNarrow(ir::elementOf(value)))
    return op;
  for (mlir::Operation* user : value.getUsers()) {
    mlir::Operation* owner = user->getNumResults() > 0 ? ownerOf(user->getResult(0)) : nullptr;
    if (owner && !mlir::isa<ir::CastOp>(owner))
      return owner;
  }
  return op;
}

double ratio(double part, double whole) { return part == 0 ? 0 : part / whole; }

class Tally {
public:
  explicit Tally(const Examination& half) : half_(half) {}

  void addValue(Value value, const Record& record) {
    const std::string name = record.op ? layerOf(ownerOf(value)) : "";
    double error = 0;
    double fromOutside = 0;
    for (const Value input : inputsOf(value)) {
      mlir::Operation* producer = ownerOf(input);
      error = std::max(error, errors_.lookup(input));
      if (!producer || layerOf(producer) != name)
        fromOutside = std::max(fromOutside, errors_.lookup(input));
    }
    if (record.reference)
      error = ratio(passes::distance(record.sample, record.reference->sample),
                    passes::magnitude(record.reference->sample));
    errors_[value] = error;
    if (name.empty())
      return;
    Layer& layer = layers_[name];
    if (!record.op->hasAttr(ir::kBackward)) {
      layer.inputError = std::max(layer.inputError, fromOutside);
      if (record.reference)
        layer.health.error = error;
    }
    if (record.contents.dtype != f32 && !repeatsAnOverflow(record))
      addRounding(layer, value, record);
  }

  void addGradient(mlir::Operation* write, const Record& own, const Record& reference) {
    const double weight =
        static_cast<double>(own.contents.elements) / static_cast<double>(own.sample.size());
    const double squares = weight * std::pow(passes::magnitude(reference.sample), 2);
    Layer& layer = layers_[layerOf(write)];
    layer.errorSquares += weight * std::pow(passes::distance(own.sample, reference.sample), 2);
    layer.gradientSquares += squares;
    gradientSquares_ += squares;
  }

  std::vector<LayerHealth> ranked() const {
    std::vector<LayerHealth> all;
    for (const auto& [name, layer] : layers_) {
      LayerHealth& health = all.emplace_back(layer.health);
      health.name = name;
      health.addedError = health.error > layer.inputError ? health.error - layer.inputError : 0;
      // Some gradients are truly zero, so a small one is measured against a hundredth of the whole.
      health.gradientError =
          ratio(std::sqrt(layer.errorSquares),
                std::max(std::sqrt(layer.gradientSquares), std::sqrt(gradientSquares_) / 100));
      health.flushed = ratio(layer.flushed, layer.gradients);
    }
    std::ranges::sort(all, {}, [](const LayerHealth& health) {
      return std::tuple(-health.overflows, -(health.addedError + health.flushed), health.name);
    });
    return all;
  }

private:
  struct Layer {
    LayerHealth health;
    double inputError = 0;
    double errorSquares = 0;
    double gradientSquares = 0;
    /// Elements of 16-bit gradients that are not zero in fp32, and those of them that became so.
    double gradients = 0;
    double flushed = 0;
  };

  const Record& recordOf(Value value) const { return half_.records.find(value)->second; }

  /// The backward pass may run a forward op again.
  bool repeatsAnOverflow(const Record& record) {
    if (record.contents.nonFinite() == 0)
      return false;
    const bool repeats = llvm::any_of(overflowed_, [&](const Record* earlier) {
      return earlier->op->getLoc() == record.op->getLoc() && earlier->contents == record.contents;
    });
    overflowed_.push_back(&record);
    return repeats;
  }

  void addRounding(Layer& layer, Value value, const Record& record) const {
    const Contents& contents = record.contents;
    // Scaling takes every fp8 tensor to the end of its range.
    if (isHalf(contents.dtype))
      layer.health.largest =
          std::max<double>({layer.health.largest, -contents.least, contents.greatest});
    const llvm::SmallVector<Value> inputs = inputsOf(value);
    const bool isCast = mlir::isa<ir::CastOp>(record.op) && inputs.size() == 1;
    const Record* exact = isCast ? &recordOf(inputs.front()) : record.reference;
    if (llvm::all_of(inputs,
                     [&](Value input) { return recordOf(input).contents.nonFinite() == 0; }))
      layer.health.overflows += contents.nonFinite();
    else if (isCast)
      layer.health.overflows +=
          std::max<int64_t>(contents.nonFinite() - exact->contents.nonFinite(), 0);
    if (exact && record.op->hasAttr(ir::kBackward)) {
      const auto elements = static_cast<double>(contents.elements);
      layer.gradients += elements * (1 - exact->zeroShare());
      layer.flushed += elements * std::max(record.zeroShare() - exact->zeroShare(), 0.0);
    }
  }

  const Examination& half_;
  llvm::DenseMap<Value, double> errors_;
  std::vector<const Record*> overflowed_;
  std::map<std::string, Layer> layers_;
  double gradientSquares_ = 0;
};

/// The loss scale at which the loss scaler would settle. No scale helps a loss that is not finite.
float workingScale(const Replay& replay) {
  float scale = replay.lossScale;
  Rehearsal rehearsal(replay, replay.program);
  for (Rehearsal::Outcome outcome = rehearsal.run();
       outcome.skipped != 0 && std::isfinite(outcome.loss) && scale > 1; outcome = rehearsal.run())
    rehearsal.setLossScale(scale /= 2);
  return scale;
}

} // namespace
} // namespace detail

Diagnosis diagnose(const Replay& replay) {
  using namespace detail;
  const StepSource source(replay);
  const ir::OptionsAttr options = ir::kOptions.of(source.module());
  if (!ir::isHalf(options.getPrecision()))
    throw InputError("the program is all fp32, so there is nothing to compare; compile it in f16 "
                     "or bf16");
  if (!source.isFromFrontend())
    throw InputError("the program comes from a dump or a custom pass, so its fp32 form is unknown");
  const bool hasFp8 = source.module()->hasAttr(ir::kFp8);
  Diagnosis diagnosis = {.precision = hasFp8 ? fp8 : ir::dtypeOf(options.getPrecision()),
                         .lossScale = workingScale(replay)};

  numberOps(source.module());
  Examination half(replay, source.copy(), diagnosis.lossScale);
  const mlir::Type wide = mlir::Builder(source.module()).getF32Type();
  ir::kOptions.set(source.module(), options.withPrecision(wide).withFrozen(wide));
  source.module()->removeAttr(ir::kFp8);
  Examination full(replay, source.copy(), diagnosis.lossScale);
  pairUp(half, full);

  Tally tally(half);
  for (const auto& [value, record] : half.records)
    tally.addValue(value, record);
  const ir::Symbols symbols(half.module());
  for (ir::StateOp state : symbols.states(replay.step, ir::Role::gradient))
    if (const llvm::StringRef name = state.getSymName();
        ir::isWeightGradient(state) && half.writes.contains(name))
      tally.addGradient(half.writes.lookup(name), half.written(name), full.written(name));
  diagnosis.layers = tally.ranked();

  const std::string loss = ir::StateId::of(replay.step, ir::Purpose::loss_sum).name();
  const auto ranks = static_cast<float>(ir::meshOf(source.module()).ranks(ir::kDataAxes));
  diagnosis.loss = half.written(loss).sample.front() / ranks;
  diagnosis.fp32Loss = full.written(loss).sample.front() / ranks;
  return diagnosis;
}

} // namespace ingot
