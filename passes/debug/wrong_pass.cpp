#include "passes/debug/wrong_pass.h"

#include "ir/sharding.h"
#include "passes/debug/sample_run.h"
#include "passes/debug/wrong_rounding.h"
#include "passes/passes.h"
#include "passes/pipeline.h"

#include <llvm/ADT/StringMap.h>

namespace ingot::passes {
namespace {

/// Constants are f32 even when the interpreter rounds nothing, so folding them moves results by a
/// few ulps.
constexpr double kTolerance = 0x1p-16;
/// The tolerance for a pass that folds a constant into 16 bits.
constexpr double kHalfTolerance = 0x1p-6;

/// How two consecutive stages are run and compared.
struct Criteria {
  static Criteria between(mlir::ModuleOp before, mlir::ModuleOp after) {
    const auto halfConstants = [](mlir::ModuleOp module) {
      return llvm::count_if(collect<ConstantOp>(module),
                            [](ConstantOp constant) { return isHalf(elementOf(constant)); });
    };
    const bool isExact =
        hasRun(before, Stage::form_fma) && !parallelismOf(before).getNativeReduction();
    const double tolerance =
        halfConstants(after) > halfConstants(before) ? kHalfTolerance : kTolerance;
    // A step_mean still divides by its own micro-batch's count, so all micro-batches must be equal.
    return {!isExact, !collect<StepMeanOp>(before).empty(), isExact ? 0 : tolerance};
  }

  Sample run(mlir::ModuleOp module, const OpObserver& observer = {}) const {
    return runSample(module, {fp64, repeats, observer});
  }

  bool fp64 = false;
  bool repeats = false;
  double tolerance = 0;
};

/// Says how the first result that differs does; empty if none does.
std::string differenceOf(const Sample& before, const Sample& after, double tolerance) {
  const auto kindOf = [](llvm::StringRef key) { return key.split('/').first; };
  // Some gradients are truly zero, and so are the weights that start at zero and follow them. A
  // small tensor's error is therefore measured against the norm of all tensors of its kind.
  llvm::StringMap<double> norms;
  for (const auto& [key, values] : before.seen)
    if (kindOf(key).ends_with("gradient") || kindOf(key).ends_with("weight"))
      norms[kindOf(key)] = std::hypot(norms.lookup(kindOf(key)), magnitude(values));
  for (const auto& [key, values] : before.seen) {
    if (!after.seen.contains(key))
      return fmt::format("'{}' is gone", key);
    const double size = std::max(magnitude(values), norms.lookup(kindOf(key)) / 100);
    const double error = distance(values, after.seen.at(key));
    if (error > tolerance * size)
      return fmt::format("'{}' is off by {:.3g} of its norm, where {:.3g} is allowed", key,
                         error / size, tolerance);
  }
  return after.flaws.size() > before.flaws.size() ? after.flaws.front() : "";
}

/// A summary of a tensor that does not depend on the order of its elements.
struct Digest {
  explicit Digest(const Array& array)
      : count(std::ssize(array.elements)), norm(magnitude(array.elements)) {
    for (const double x : array.elements)
      sum += std::isfinite(x) ? x : 0;
  }

  bool matches(const Digest& other, double tolerance) const {
    // The order of a sum shows even in doubles.
    const double bound = std::max(tolerance, 0x1p-40) * norm;
    return std::abs(norm - other.norm) <= bound &&
           std::abs(sum - other.sum) <= bound * std::sqrt(static_cast<double>(count));
  }

  int64_t count;
  double norm;
  double sum = 0;
};

/// The first op of `after` that hands on a value which its source line did not make in `before`.
/// A pass may rearrange what goes on within a line.
Operation* firstOpToDiffer(mlir::ModuleOp before, mlir::ModuleOp after, const Criteria& criteria) {
  llvm::DenseMap<std::pair<mlir::Location, int64_t>, std::vector<Digest>> known;
  criteria.run(before, [&](Operation& op, const Frame& frame) {
    for (Value result : op.getResults())
      known[{op.getLoc(), countOf(result)}].emplace_back(frame[result]);
  });
  Operation* first = nullptr;
  criteria.run(after, [&](Operation& op, const Frame& frame) {
    for (Value result : op.getResults()) {
      const auto digests = known.find({op.getLoc(), countOf(result)});
      const auto isOutside = [&](Operation* user) {
        return user->getLoc() != op.getLoc() || user->getNumResults() == 0;
      };
      if (first || digests == known.end() || !isFloat(result) ||
          llvm::none_of(result.getUsers(), isOutside))
        continue;
      const Digest own(frame[result]);
      if (llvm::none_of(digests->second, [&](const Digest& digest) {
            return own.matches(digest, criteria.tolerance);
          }))
        first = &op;
    }
  });
  return first;
}

/// The text of the module's ops alone, since every pass changes the module's own attributes.
std::string textOf(mlir::ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  for (Operation& op : *module.getBody())
    op.print(stream, mlir::OpPrintingFlags().useLocalScope().assumeVerified());
  return text;
}

} // namespace

mlir::LogicalResult findWrongPass(ArrayRef<Snapshot> snapshots) {
  std::optional<Sample> expected;
  Criteria former;
  for (size_t i = 1; i < snapshots.size(); ++i) {
    const Snapshot& later = snapshots[i];
    mlir::ModuleOp before = *snapshots[i - 1].module;
    mlir::ModuleOp after = *later.module;
    if (mlir::failed(checkAgainstPrecisionTable(later.pass, before, after)))
      return mlir::failure();
    if (textOf(before) == textOf(after))
      continue;
    const Criteria criteria = Criteria::between(before, after);
    if (!expected || criteria.fp64 != former.fp64 || criteria.repeats != former.repeats)
      expected = criteria.run(before);
    for (const auto& [key, values] : expected->seen)
      if (llvm::any_of(values, [](float x) { return std::isnan(x); }))
        return mlir::emitError(before.getLoc())
               << "cannot verify the passes from '" << later.pass << "' on: with made-up inputs, '"
               << key << "' holds a NaN";
    Sample actual = criteria.run(after);
    if (const std::string how = differenceOf(*expected, actual, criteria.tolerance); !how.empty()) {
      Operation* op = firstOpToDiffer(before, after, criteria);
      mlir::InFlightDiagnostic error = mlir::emitError(op ? op->getLoc() : after.getLoc());
      error << "the pass '" << later.pass << "' changes the results: " << how;
      if (op)
        error << "; the first op to differ is " << op->getName().getStringRef()
              << (op->hasAttr(kBackward) ? ", in the backward pass" : "");
      return error;
    }
    expected = std::move(actual);
    former = criteria;
  }
  return mlir::success();
}

} // namespace ingot::passes
