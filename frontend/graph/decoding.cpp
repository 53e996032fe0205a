// Derives the functions that decode from a language model's forward pass over its whole context.
//
// A call's batch x count tokens take the place of the time axis, in one row, since all ops but
// attention treat each token by itself. Only attention sees them as sequences, and reads a cache.

#include "runtime/format/decoding.h"

#include "frontend/graph/op_site.h"
#include "frontend/graph/to_module.h"
#include "ir/scans.h"
#include "ir/transforms/copier.h"
#include "ir/transforms/ordering.h"
#include "ir/transforms/restriction.h"

#include <ingot/decoding.h>
#include <ingot/error.h>

namespace ingot {
namespace {

using detail::Access;
using detail::OpSite;
using mlir::Value;

constexpr std::array<int64_t, 4> kSwapMiddle = {0, 2, 1, 3};

class DecoderBuilder {
public:
  DecoderBuilder(OpSite& site, Here here, const DecoderOptions& options, Value ids, Value logits)
      : site_(site), graph_(site.graph()), here_(here), batch_(options.batch),
        context_(options.context), ids_(ids), past_(input(format::kDecodePast, {batch_})),
        last_(input(format::kDecodeLast, {batch_})) {
    ir::Builder& b = site.builder();
    mlir::Operation* const start = Value(b.like(ids, 0)).getDefiningOp();
    ir::Copier copier(b);
    copier.standIn = [&](Value value) { return detail::standInForPrediction(graph_, value); };
    copier.leaf = [](Value value) { return value.getDefiningOp() ? Value() : value; };
    logits_ = copier.copy(logits);
    fed_.insert(ids);
    for (mlir::Operation* op = start; op; op = op->getNextNode())
      if (llvm::any_of(op->getOperands(), [&](Value x) { return fed_.contains(x); }))
        fed_.insert_range(op->getResults());
  }

  void addFunction(int64_t count) {
    ir::Builder& b = site_.builder();
    mlir::Operation* const end = graph_.ops->getTerminator();
    detail::FunctionRecord function = {
        fmt::format("{}{}/{}", format::kDecodePrefix, count, context_), here_};
    const int64_t rows = batch_ * count;
    const int64_t vocabulary = ir::shapeOf(logits_).back();
    // Padding may lie beyond the context. The cache then leaves it out.
    const Value positions =
        b.reshape(b.iota({batch_, count}, 1) + b.reshape(past_, {batch_, 1}), {rows});
    ir::Restriction tokens(
        end, context_,
        b.apply<ir::MinOp>(positions, b.like(positions, static_cast<double>(context_ - 1))));
    tokens.bind(ids_, 1, b.reshape(input(format::kDecodeTokens, {batch_, count}), {1, rows}));
    tokens.isAvailable = [&](Value value) { return !fed_.contains(value); };
    tokens.attend = [&](ir::Builder& at, ir::AttentionOp op, llvm::ArrayRef<Value> operands) {
      return attendToCache(at, op, operands, function);
    };
    Value logits = tokens.of(logits_, vocabulary);
    if (!logits)
      refuseMixing(tokens.obstacle);

    if (count > 1) {
      // The head, often the largest product, runs on each sequence's last token alone.
      ir::Restriction lasts(end, rows, b.iota({batch_}, 0) * static_cast<double>(count) + last_);
      lasts.stopsAt = [](mlir::OpOperand& use) { return mlir::isa<ir::MatmulOp>(use.getOwner()); };
      logits = lasts.of(logits, vocabulary);
    }
    function.outputs[format::kDecodeLogits] = b.reshape(logits, {batch_, vocabulary});
    graph_.functions.push_back(std::move(function));
  }

private:
  Value input(const char* name, const Shape& shape) {
    const Value value = graph_.addPlaceholder(site_.typeOf(shape, i32), site_.builder().getLoc());
    graph_.inputs.emplace(name, value);
    return value;
  }

  /// `operands` have the call's tokens in one row.
  Value attendToCache(ir::Builder& b, ir::AttentionOp op, llvm::ArrayRef<Value> operands,
                      detail::FunctionRecord& function) {
    const int64_t rows = ir::shapeOf(operands.front())[1];
    const int64_t count = rows / batch_;
    const auto withTime = [&](Value heads, int64_t time) {
      return ir::Dims{batch_, time, ir::shapeOf(heads)[2], ir::shapeOf(heads)[3]};
    };
    const size_t layer = layers_.try_emplace(op, layers_.size()).first->second;
    const auto cached = [&](std::string_view what, Value heads) -> Value {
      const std::string name = fmt::format("{}{}/{}", format::kDecodeCachePrefix, layer, what);
      // A head's keys lie together, so that they are read in the order of memory.
      const Value fresh = b.transpose(b.reshape(heads, withTime(heads, count)), kSwapMiddle);
      ir::Dims shape(ir::shapeOf(fresh));
      shape[2] = context_;
      ir::StateOp cache =
          graph_.symbols.declare(name, ir::Role::cache, ir::typeOf(heads).clone(shape));
      cache->setLoc(op.getLoc());
      const Value old = b.read(cache);
      const Value starts = b.broadcast(b.reshape(past_, {batch_, 1}), {batch_, shape[1]});
      const Value next = b.apply<ir::UpdateSliceOp>(cache.getType(), old, starts, fresh);
      function.assignments[name] = {cache, next};
      return b.transpose(next, kSwapMiddle);
    };

    llvm::SmallVector<Value> own = {b.reshape(operands[0], withTime(operands[0], count)),
                                    cached("keys", operands[1]), cached("values", operands[2])};
    const int64_t heads = ir::shapeOf(op.getQ())[2];
    for (const Value perScore : operands.drop_front(own.size()))
      own.push_back(
          b.transpose(b.reshape(perScore, {heads, batch_, count, context_}), {1, 0, 2, 3}));
    auto copy = mlir::cast<ir::AttentionOp>(b.clone(*op));
    copy->setOperands(own);
    copy.getPastMutable().assign(past_);
    copy.getOut().setType(ir::typeOf(op.getOut()).clone(withTime(op.getOut(), count)));
    for (Value statistic : copy->getResults().drop_front())
      statistic.setType(ir::typeOf(statistic).clone({batch_, heads, count}));
    return b.reshape(copy.getOut(), {1, rows, heads, ir::shapeOf(op.getOut())[3]});
  }

  [[noreturn]] void refuseMixing(mlir::Operation* op) const {
    const ir::Origin origin = ir::Origin::of(op->getLoc());
    const std::string where = origin.path.empty() ? "" : " in " + origin.path;
    const std::string cause =
        ir::isScanOp(op)
            ? fmt::format(
                  "scan{}, whether it mixes the positions of a sequence or runs over layers", where)
            : fmt::format(
                  "{}{}, which mixes the positions of a sequence; only causal attention may",
                  op->getName().stripDialect().str(), where);
    throw InputError(fmt::format("{}:{}: error: a KV cache cannot serve this {}\n{}:{}: note: "
                                 "without addDecoder, `sample` runs the whole model for each token",
                                 origin.file, origin.line, cause, here_.file_name(), here_.line()));
  }

  OpSite& site_;
  detail::GraphRecord& graph_;
  Here here_;
  int64_t batch_, context_;
  Value ids_, past_, last_, logits_;
  /// The values that depend on the tokens.
  llvm::DenseSet<Value> fed_;
  /// The number of each attention's cache.
  llvm::DenseMap<mlir::Operation*, size_t> layers_;
};

} // namespace

void addDecoder(Graph& graph, const LanguageModel& model, const DecoderOptions& options,
                Here here) {
  OpSite site(here, graph.root());
  if (options.context < 2 || options.batch < 1 || options.context > INT32_MAX / options.batch)
    site.fail("a decoder needs a context of at least 2 and a batch of at least 1, not {} and {}",
              options.context, options.batch);
  if (!model)
    site.fail("the model is an empty function");
  if (llvm::any_of(site.graph().functions,
                   [](const auto& other) { return other.name.starts_with(format::kDecodePrefix); }))
    site.fail("a graph has only one decoder");
  std::set<int64_t> counts = {1};
  for (const int64_t count : options.prefill) {
    if (count < 1)
      site.fail("a decoder cannot prefill {} tokens at a time", count);
    counts.insert(std::min(count, options.context));
  }

  detail::ScopeNode scope = *Access::node(graph.root().reuse("decode"));
  scope.isDecoding = true;
  const Value ids =
      site.graph().addPlaceholder(site.typeOf({1, options.context}, i32), site.builder().getLoc());
  const Tensor logits =
      model(Access::scope(std::make_shared<detail::ScopeNode>(scope)), site.finish(ids));
  const Value scores = detail::unrounded(site.use(logits, "the logits", {f32}));
  if (logits.rank() != 3 || logits.size(0) != 1 || logits.size(1) != options.context)
    site.fail("the model must give logits [1,{},vocab], not {}", options.context,
              toString(logits.shape()));
  DecoderBuilder builder(site, here, options, ids, scores);
  for (const int64_t count : counts)
    builder.addFunction(count);
}

} // namespace ingot
