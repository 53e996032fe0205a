// Reference evaluation of attention, one query at a time.

#include "ir/interpreter/interpreter.h"
#include "ir/interpreter/random.h"
#include "ir/kept_bits.h"

#include <cmath>

namespace ingot::ir {
namespace {

/// One query's view of the keys.
struct Row {
  int64_t batch, query, head, group;
  /// The scores, scaled and biased; -infinity for a key that the query does not see.
  std::vector<double> scores;
  /// What dropout multiplies each probability by.
  std::vector<double> kept;
  /// The derivative of the soft cap at each score.
  std::vector<double> slopes;
};

template <class Op> bool drawsKept(Op op, const Frame& frame, const Row& row, int64_t key) {
  const ArrayRef<int64_t> q = shapeOf(op.getQ());
  const Value first = op.getFirstHead();
  const int64_t heads = first ? static_cast<int64_t>(op.getAllHeads()) : q[2];
  const int64_t run = first ? q[2] / countOf(first) : q[2];
  const int64_t head =
      row.head % run + (first ? static_cast<int64_t>(frame[first].elements[row.head / run]) : 0);
  const Words counter = {static_cast<uint32_t>((row.batch * heads + head) * q[1] + row.query),
                         static_cast<uint32_t>(key / 4)};
  const Words words = threefry(randomKey(frame[op.getStream()], frame[op.getSite()]), counter);
  const uint32_t bits = (words[key % 4 / 2] >> (key % 2 * 16)) & 0xFFFFU;
  return bits >= std::round(65536 * op.getDropout().convertToDouble());
}

Dims wordOf(const Row& row, KeptBit bit) {
  return {row.batch, row.head, bit.tile, row.query, bit.word};
}

uint32_t bitsOf(double word) { return static_cast<uint32_t>(static_cast<int32_t>(word)); }

bool isKept(AttentionOp op, const Frame& frame, const Row& row, int64_t key) {
  return drawsKept(op, frame, row, key);
}

bool isKept(AttentionGradOp op, const Frame& frame, const Row& row, int64_t key) {
  const KeptBit bit(key);
  return op.getKept() ? (bitsOf(frame[op.getKept()].at(wordOf(row, bit))) & bit.mask) != 0
                      : drawsKept(op, frame, row, key);
}

template <class Op> double keptFactor(Op op, const Frame& frame, const Row& row, int64_t key) {
  const double dropout = op.getDropout().convertToDouble();
  return dropout == 0 || isKept(op, frame, row, key) ? 1 / (1 - dropout) : 0;
}

template <class Op>
void forEachRow(Op op, const Frame& frame, llvm::function_ref<void(const Row&)> visit) {
  const Array& q = frame[op.getQ()];
  const Array& k = frame[op.getK()];
  forEachIndex(ArrayRef(q.shape).take_front(3), [&](const Dims& i) {
    Row row{.batch = i[0], .query = i[1], .head = i[2], .group = i[2] / (q.shape[2] / k.shape[2])};
    int64_t past = 0;
    if constexpr (std::is_same_v<Op, AttentionOp>)
      if (op.getPast())
        past = std::max<int64_t>(frame[op.getPast()].at({row.batch}), 0);
    for (int64_t key = 0; key < k.shape[1]; ++key) {
      const Dims pair = {row.batch, row.head, row.query, key};
      double score = 0;
      for (int64_t d = 0; d < q.shape[3]; ++d)
        score += q.at({i[0], i[1], i[2], d}) * k.at({row.batch, key, row.group, d});
      score *= op.getScale().convertToDouble();
      const double cap = op.getSoftcap();
      const double squashed = cap > 0 ? std::tanh(score / cap) : 0;
      row.slopes.push_back(1 - squashed * squashed);
      score = cap > 0 ? cap * squashed : score;
      if (op.getBias())
        score += frame[op.getBias()].at(pair);
      score = frame.round(score, mlir::Float32Type::get(op.getContext()));
      const uint64_t distance = std::abs(std::min(past, k.shape[1]) + row.query - key);
      const bool hidden = (op.getCausal() && key > past + row.query) ||
                          (op.getWindow() > 0 && distance >= op.getWindow()) ||
                          (op.getMask() && frame[op.getMask()].at(pair) == 0);
      row.scores.push_back(hidden ? -HUGE_VAL : score);
      row.kept.push_back(keptFactor(op, frame, row, key));
    }
    visit(row);
  });
}

/// 0 for a row without a visible key.
double maximumOf(ArrayRef<double> scores) {
  double greatest = -HUGE_VAL;
  for (double score : scores)
    greatest = greater(greatest, score);
  return greatest == -HUGE_VAL ? 0 : greatest;
}

/// The last tile is drawn whole, as if it had all its keys.
Array keptBitsOf(AttentionOp op, const Frame& frame) {
  Array kept(shapeOf(op.getKept()));
  forEachIndex(shapeOf(op.getLse()), [&](const Dims& i) {
    const Row row{.batch = i[0], .query = i[2], .head = i[1]};
    for (int64_t key = 0; key < kept.shape[2] * kKeysOfKeptTile; ++key) {
      const KeptBit bit(key);
      double& word = kept.at(wordOf(row, bit));
      if (drawsKept(op, frame, row, key))
        word = static_cast<int32_t>(bitsOf(word) | bit.mask);
    }
  });
  return kept;
}

} // namespace

Arrays AttentionOp::evaluate(Frame& frame) {
  const Array& v = frame[getV()];
  Array out(shapeOf(getOut()));
  Array lse(shapeOf(getLse()));
  Array maximum(lse.shape);
  forEachRow(*this, frame, [&](const Row& row) {
    const Dims statistic = {row.batch, row.head, row.query};
    const double shift = maximum.at(statistic) = maximumOf(row.scores);
    double total = 0;
    for (double score : row.scores)
      total += std::exp(score - shift);
    lse.at(statistic) = total == 0 ? HUGE_VAL : std::log(total);
    for (int64_t key = 0; total != 0 && key < v.shape[1]; ++key) {
      // A probability rounds before the division, as in an online softmax, which has no total yet.
      const double weight =
          frame.round(std::exp(row.scores[key] - shift) * row.kept[key], elementOf(getV())) / total;
      for (int64_t e = 0; e < v.shape[3]; ++e)
        out.at({row.batch, row.query, row.head, e}) +=
            weight * v.at({row.batch, key, row.group, e});
    }
  });
  if (getKept())
    return {out, lse, maximum, keptBitsOf(*this, frame)};
  return {out, lse, maximum};
}

Arrays AttentionGradOp::evaluate(Frame& frame) {
  const Array& q = frame[getQ()];
  const Array& k = frame[getK()];
  const Array& v = frame[getV()];
  const Array& dOut = frame[getDOut()];
  const double scale = getScale().convertToDouble();
  Array dQ(q.shape);
  Array dK(k.shape);
  Array dV(v.shape);
  Array dBias(shapeOf(getDBias()));
  forEachRow(*this, frame, [&](const Row& row) {
    const Dims statistic = {row.batch, row.query, row.head};
    auto ofQuery = [&](int64_t d) { return Dims{row.batch, row.query, row.head, d}; };
    for (int64_t key = 0; key < k.shape[1]; ++key) {
      auto ofKey = [&](int64_t d) { return Dims{row.batch, key, row.group, d}; };
      const double probability = std::exp(row.scores[key] - frame[getMaximum()].at(statistic) -
                                          frame[getLse()].at(statistic));
      const double weight = frame.round(probability * row.kept[key], elementOf(getQ()));
      double dProbability = 0;
      for (int64_t e = 0; e < v.shape[3]; ++e) {
        dProbability += dOut.at(ofQuery(e)) * v.at(ofKey(e)) * row.kept[key];
        dV.at(ofKey(e)) += weight * dOut.at(ofQuery(e));
      }
      const double dScore = probability * (dProbability - frame[getDelta()].at(statistic));
      dBias.at({row.batch, row.head, row.query, key}) = dScore;
      const double factor = scale * frame.round(dScore * row.slopes[key], elementOf(getQ()));
      for (int64_t d = 0; d < q.shape[3]; ++d) {
        dQ.at(ofQuery(d)) += factor * k.at(ofKey(d));
        dK.at(ofKey(d)) += factor * q.at(ofQuery(d));
      }
    }
  });
  return {dQ, dK, dV, dBias};
}

} // namespace ingot::ir
