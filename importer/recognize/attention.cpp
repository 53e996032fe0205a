// Attention that is spelled out: a product, scales and masks, a softmax, dropout and a product.
#include "importer/recognize/heads.h"
#include "importer/recognize/recognize.h"
#include "importer/recognize/structure.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ingot::importer {

namespace {

/// An einsum of two operands, with a letter for each axis.
struct Letters {
  std::string a;
  std::string b;
  std::string result;
};

std::optional<Letters> lettersOf(const Call& einsum) {
  std::string text = einsum.text("equation");
  std::erase(text, ' ');
  const size_t comma = text.find(',');
  const size_t arrow = text.find("->");
  if (einsum.values("tensors").size() != 2 || arrow == std::string::npos || comma > arrow ||
      text.find('.') != std::string::npos)
    return std::nullopt;
  return Letters{text.substr(0, comma), text.substr(comma + 1, arrow - comma - 1),
                 text.substr(arrow + 2)};
}

/// x, whose axes are `letters`, with its axes as in `wanted`; no value unless they are the same.
Value arranged(const Value& x, const std::string& letters, const std::string& wanted) {
  Order axes;
  for (const char letter : wanted)
    axes.push_back(static_cast<int>(letters.find(letter)));
  const bool fits =
      std::ssize(letters) == x.rank() && std::ranges::is_permutation(axes, naturalOrder(x.rank()));
  return fits ? x.permuted(axes) : Value();
}

/// The first of `letters` that is not among `others`, or a space.
char letterApart(const std::string& letters, const std::string& others) {
  const size_t at = letters.find_first_not_of(others);
  return at == std::string::npos ? ' ' : letters[at];
}

/// x [..., rows, columns] with the leading axes of `whole`.
Value withBatchOf(const Value& x, Shape whole) {
  std::copy(x.shape().end() - 2, x.shape().end(), whole.end() - 2);
  return x.expanded(whole);
}

/// Whether `choice` gives zeros for the rows of a softmax that are all -infinity.
bool guardsEmptyRows(const Call& choice) {
  const Call* softmax =
      choice.isTensor("other") ? madeBy(choice.value("other"), "softmax") : nullptr;
  const Call* isEmpty = madeBy(choice.value("condition"), "logical_not");
  const Call* any = isEmpty ? madeBy(isEmpty->self(), "any") : nullptr;
  const Call* isShown = any ? madeBy(any->self(), "logical_not") : nullptr;
  const Call* isHidden = isShown ? madeBy(isShown->self(), "eq") : nullptr;
  return softmax && isHidden && choice.splat("self") == 0.0 && keptAxisOf(any) == softmax->axis() &&
         isHidden->self().is(softmax->self()) &&
         isHidden->splat("other") == -std::numeric_limits<double>::infinity();
}

/// The scores that `probabilities` are the softmax of, or no value.
Value scoresBehind(Value probabilities, Attention& attention) {
  Value p = matricesBehind(probabilities);
  if (const Call* dropout = madeBy(p, {"dropout", "native_dropout"})) {
    // Another use would need the very numbers that the kernel draws.
    for (; !probabilities.is(p); probabilities = reshapedFrom(probabilities))
      if (probabilities.origin->isShared)
        return {};
    attention.dropout = dropout->number("p");
    if (dropout->isShared || p.result != 0 || attention.dropout >= 1)
      return {};
    p = matricesBehind(dropout->self());
  }
  if (const Call* choice = madeBy(p, "where"); choice && guardsEmptyRows(*choice))
    p = choice->value("other");
  const Call* softmax = madeBy(p, {"softmax", "_safe_softmax"});
  return softmax && softmax->axis() == p.rank() - 1 ? softmax->self() : Value();
}

/// Follows scores back to the product of queries and keys.
class ScoreSearch {
public:
  explicit ScoreSearch(Attention found) : attention(std::move(found)) {}

  /// Whether it found the product.
  bool follow(const Value& scores, int& budget) {
    if (--budget < 0 || scores.rank() < 2)
      return false;
    const Value x = matricesBehind(scores);
    for (const Shape& shape : {scores.shape(), x.shape()})
      attention.scores = shape.size() > attention.scores.size() ? shape : attention.scores;
    if (const std::optional<Scaled> scaled = scaledIn(x); scaled && scaled->factor > 0) {
      attention.scale *= scaled->factor;
      return follow(scaled->inner, budget);
    }
    if (const Call* cap = madeBy(x, "tanh"); cap && attention.softcap == 0) {
      attention.softcap = attention.scale;
      return follow(cap->self(), budget);
    }
    if (const std::optional<Filling> filling = fillingOf(x))
      return filling->kept.shape() == x.shape() &&
             change({filling->condition, x.shape(), filling->fill * attention.scale,
                     filling->isNegated}) &&
             follow(filling->kept, budget);
    if (const auto sum = operandsOf(madeBy(x, "add")))
      return tryTerm(sum->first, sum->second, x.shape(), budget) ||
             tryTerm(sum->second, sum->first, x.shape(), budget);
    return x.origin && takeProduct(*x.origin);
  }

  Attention attention;

private:
  /// The search goes backwards, and nothing can come before a softcap.
  bool change(const ScoreChange& earlier) {
    attention.changes.insert(attention.changes.begin(), earlier);
    return attention.softcap == 0;
  }

  bool addBias(const Value& bias, double factor, const Shape& stage) {
    factor *= attention.scale;
    return change(
        {factor == 1 ? bias : pointwise([&](Tensor t) { return t * factor; }, bias), stage});
  }

  bool tryTerm(const Value& scores, const Value& bias, const Shape& stage, int& budget) {
    ScoreSearch inner = *this;
    if (scores.shape() != stage || !inner.addBias(bias, 1, stage) || !inner.follow(scores, budget))
      return false;
    *this = inner;
    return true;
  }

  bool takeProduct(const Call& call) {
    Value q;
    Value k;
    if (call.name() == "matmul" && (call.has("other") || call.has("mat2"))) {
      q = call.self();
      k = call.value(call.has("other") ? "other" : "mat2");
    } else if (call.name() == "baddbmm" && call.number("alpha", 1) > 0) {
      if (call.number("beta", 1) != 0 &&
          !addBias(call.self(), call.number("beta", 1), call.shape()))
        return false;
      attention.scale *= call.number("alpha", 1);
      q = call.value("batch1");
      k = call.value("batch2");
    } else if (const auto letters = call.name() == "einsum" ? lettersOf(call) : std::nullopt) {
      const std::string& all = letters->result;
      const std::string batch = all.substr(0, all.size() - 2);
      const char size = letterApart(letters->a, all);
      q = arranged(call.values("tensors")[0], letters->a, batch + all.end()[-2] + size);
      k = arranged(call.values("tensors")[1], letters->b, batch + size + all.back());
    }
    if (q.rank() < 2 || k.rank() < 2 || q.size(-1) != k.size(-2) || q.dtype() != f32)
      return false;
    attention.queries = withBatchOf(q, call.shape());
    attention.keys = withBatchOf(k, call.shape());
    attention.hasTransposedKeys = true;
    return true;
  }
};

/// In the shape [the probabilities' batch..., queries, size].
std::optional<Value> attentionOf(const Call& call, const Value& probabilities,
                                 const Value& values) {
  if (probabilities.rank() < 2 || values.rank() < 2 || values.rank() > probabilities.rank() ||
      values.size(-2) != probabilities.size(-1))
    return std::nullopt;
  for (int axis = -3; axis >= -values.rank(); --axis)
    if (values.size(axis) > probabilities.size(axis))
      return std::nullopt;
  Attention attention{.values = withBatchOf(values, probabilities.shape())};
  const Value scores = scoresBehind(probabilities, attention);
  ScoreSearch search(attention);
  if (int budget = 2 * kDeepestSearch; !search.follow(scores, budget))
    return std::nullopt;
  search.attention.scores = foldedScores(search.attention.scores, search.attention.queries);
  const std::optional<Value> result = attend(call, search.attention);
  Shape shape = probabilities.shape();
  shape.back() = values.size(-1);
  return result ? std::optional(result->reshaped(shape)) : std::nullopt;
}

} // namespace

std::optional<Value> recognizeAttention(const Call& call, const Value& probabilities,
                                        const Value& values) {
  return call.dtype() == f32 ? attentionOf(call, probabilities, values) : std::nullopt;
}

std::optional<Value> recognizeAttention(const Call& call) {
  const std::optional<Letters> letters = lettersOf(call);
  if (!letters || letters->a.size() < 2 || call.dtype() != f32)
    return std::nullopt;
  const std::vector<Value> operands = call.values("tensors");
  const std::string batch = letters->a.substr(0, letters->a.size() - 2);
  const char size = letterApart(letters->b, letters->a);
  const auto result =
      attentionOf(call, arranged(operands[0], letters->a, letters->a),
                  arranged(operands[1], letters->b, batch + letters->a.back() + size));
  const Value value =
      result ? arranged(*result, batch + letters->a.end()[-2] + size, letters->result) : Value();
  return value.defined() ? std::optional(value) : std::nullopt;
}

} // namespace ingot::importer
