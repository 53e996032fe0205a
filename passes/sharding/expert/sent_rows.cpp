#include "passes/sharding/expert/sent_rows.h"

#include "ir/along.h"
#include "passes/sharding/expert/dispatcher.h"

namespace ingot::passes::sharding {

RoutedRows::Route SentRows::plan(Builder& b) {
  const int64_t ranks = meshOf(b).getExpert();
  const int64_t own = count() / ranks;
  const int64_t choices = distinctChoicesIn(groups(), count()).value_or(1);
  const int64_t room = rows() / choices * std::min(choices, own);

  // check-indices has reported a group that is out of range.
  const Value notBelow = b.apply<MaxOp>(groups(), b.like(groups(), 0));
  const Term group = b.apply<MinOp>(notBelow, b.like(notBelow, static_cast<double>(count() - 1)));
  const Term target = b.apply<QuotientOp>(group, b.like(group, static_cast<double>(own)));
  const Value joins = b.compare(Comparison::eq, b.iota({ranks, rows()}, 0), target);
  const Term queued = cumulate(b, Combiner::sum, b.cast(joins, b.getI32Type()), 1);
  const Value before = b.reduce(Reducer::sum, b.onlyWhere(joins, queued + -1.0), {0});
  const Value places = target * static_cast<double>(room) + b.reshape(before, {rows()});

  const auto inPlaces = [&](Value perRow, double elsewhere) {
    const Value base = b.constant({ranks * room}, b.getI32Type(), elsewhere);
    return scatterAlong(b, Combiner::replace, base, places, perRow, 0);
  };
  const Value sources = inPlaces(b.iota({rows()}, 0), 0);
  const Value received = exchange(b, inPlaces(group - target * static_cast<double>(own), -1));
  return {sources,
          places,
          received,
          {.groups = received, .rows = ranks * room, .count = own, .filled = rows()}};
}

Value SentRows::exchange(Builder& b, Value rows) {
  const int64_t ranks = meshOf(b).getExpert();
  const Value sent = b.reshape(rows, {ranks, countOf(rows) / ranks});
  return b.reshape(allToAll(b, sent, MeshAxes::expert), shapeOf(rows));
}

bool SentRows::isShared(Value value) const { return dispatcher_.isSameOnAllRanks(value); }

bool SentRows::hasParts(Value stacked) const { return dispatcher_.isWeight(stacked); }

Value SentRows::partsOf(Value stacked) { return dispatcher_.local(stacked); }

} // namespace ingot::passes::sharding
