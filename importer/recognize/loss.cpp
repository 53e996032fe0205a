#include "importer/calls/linear.h"
#include "importer/calls/ranges.h"
#include "importer/recognize/recognize.h"
#include "importer/recognize/structure.h"

#include <ingot/ops.h>

namespace ingot::importer {

namespace {

/// x `weight` + `bias`
struct Head {
  Value x;
  Value weight;
  Value bias = {};
  /// Whether the logits are more than a reshape of a product.
  bool isRebuilt = false;
};

std::optional<Head> linearOf(const Value& logits) {
  const Call* call = madeBy(logits, {"linear", "addmm", "matmul"});
  if (!call || call->splat("alpha").value_or(1) != 1 || call->splat("beta").value_or(1) != 1)
    return std::nullopt;
  Head head{call->self()};
  if (call->name() == "addmm")
    head = {call->value("mat1"), call->value("mat2"), call->self()};
  else if (call->name() == "linear" && call->value("weight").rank() == 2)
    head = {call->self(), call->value("weight").transposed(),
            call->has("bias") ? call->value("bias") : Value()};
  else if (call->has("other") || call->has("mat2"))
    head.weight = call->value(call->has("other") ? "other" : "mat2");
  const bool isPlain = head.weight.rank() == 2 && head.x.rank() == logits.rank() &&
                       (!head.bias.defined() || head.bias.shape() == Shape{logits.size(-1)});
  return isPlain ? std::optional(head) : std::nullopt;
}

std::optional<Head> headOf(const Value& logits, int depth) {
  const Call* call = madeBy(logits, {"reshape", "slice", "add"});
  if (!call || depth == 0 || logits.rank() == 0)
    return linearOf(logits);
  if (!call->isTensor("self") || call->self().rank() == 0 ||
      call->self().size(-1) != logits.size(-1))
    return std::nullopt;
  std::optional<Head> head = headOf(call->self(), depth - 1);
  if (!head)
    return head;
  if (call->name() == "add") {
    const auto terms = operandsOf(call);
    if (!terms || terms->first.shape() != logits.shape() || terms->second.rank() == 0 ||
        terms->second.size(-1) != logits.size(-1) ||
        elementCount(terms->second.shape()) != logits.size(-1))
      return std::nullopt;
    const Value bias = terms->second.reshaped({logits.size(-1)});
    head->bias = head->bias.defined() ? pointwise(std::plus(), head->bias, bias) : bias;
  } else if (call->name() == "slice") {
    head->x = sliceOf(*call, logits.shape()).of(head->x);
  } else {
    Shape shape = logits.shape();
    shape.back() = head->x.size(-1);
    head->x = head->x.reshaped(shape);
  }
  head->isRebuilt |= call->name() != "reshape";
  return head;
}

/// The first call behind x that is no reshape, if it is of this op.
const Call* behindReshapes(const Value& x, std::string_view op) {
  const Value* source = &x;
  while (madeBy(*source, "reshape"))
    source = &source->origin->self();
  return madeBy(*source, op);
}

/// What x is the sum of all elements of, or no value.
Value summed(const Value& x) {
  const Call* conversion = madeBy(x, {"_to_copy", "to"});
  const Call* sum = madeBy(conversion ? conversion->self() : x, "sum");
  return sum && x.rank() == 0 ? sum->self() : Value();
}

} // namespace

Value straightFromHead(const Value& logits) {
  const std::optional<Head> head = headOf(logits, kDeepestSearch);
  return head && head->isRebuilt ? linearLayer(head->x, head->weight, head->bias) : logits;
}

std::optional<Value> recognizePickedLogSoftmax(const Call& call) {
  const Call* softmax = madeBy(call.self(), "log_softmax");
  if (!softmax || softmax->isShared || call.self().rank() == 0 || softmax->axis() != call.axis())
    return std::nullopt;
  Shape picked = call.self().shape();
  picked[call.axis()] = 1;
  if (call.value("index").shape() != picked)
    return std::nullopt;
  const Value logits = straightFromHead(softmax->self().as(f32).moved(call.axis(), -1));
  const Value labels =
      call.value("index").reshaped({logits.shape().begin(), logits.shape().end() - 1});
  return Value(-crossEntropyPerLabel(logits.whole(), labels.whole(), INT32_MIN)).reshaped(picked);
}

std::optional<Value> recognizeMeanLoss(const Call& call) {
  if (!call.isTensor("self") || !call.isTensor("other"))
    return std::nullopt;
  const Call* counted = madeBy(summed(call.value("other")), "ne");
  const Call* choice = madeBy(summed(call.self()), "where");
  if (!counted || !choice || choice->splat("other") != 0.0 || !choice->isTensor("self"))
    return std::nullopt;
  const Call* negated = behindReshapes(choice->self(), "neg");
  const Call* gather = negated ? behindReshapes(negated->self(), "gather") : nullptr;
  if (!gather || !behindReshapes(gather->self(), "log_softmax"))
    return std::nullopt;
  return Value(meanOverStep(call.tensor("self"), call.operand("other", f32).whole()));
}

} // namespace ingot::importer
