// Moves the rows of a mixture's grouped products: into the order of their groups, or to the ranks
// that hold those groups. The row-wise ops that have `ingot.routed` and follow such a product then
// work on the moved rows too, so a row moves once before its expert and once after it.
#pragma once

#include "ir/grouped.h"

namespace ingot::passes::sharding {

using namespace ingot::ir;

/// Whether the op, which may be null, is a cast from 16 bits. Rows are widened where they arrive.
bool widens(Operation* op);

class RoutedRows {
public:
  /// `groups` is i32 [R], and names one of `count` groups for each row.
  RoutedRows(Value groups, int64_t count) : groups_(groups), count_(count) {}
  virtual ~RoutedRows() = default;

  /// Replaces the ops that can work on moved rows, and leaves the originals dead.
  void rewrite(mlir::Block& entry);
  /// Whether the op sums rows by these groups: the gradient of a weight, or of a bias.
  bool sumsByGroup(Operation* op) const;
  /// Such an op's sum over the moved rows.
  Value sumOfMoved(Operation* op);

protected:
  struct Route {
    /// [M] and [R]: the row that each place takes, and the place that each row goes to.
    Value sources, places;
    /// The group of each of the M moved rows.
    Value groups;
    /// How a product takes the moved rows.
    Grouped product;
  };

  virtual Route plan(Builder& b) = 0;
  /// What becomes of rows [M, D] once they are in their places, and again on their way back.
  virtual Value exchange(Builder& /*b*/, Value rows) { return rows; }
  /// Whether moved rows may meet the value as it is.
  virtual bool isShared(Value /*value*/) const { return true; }
  /// Whether moved rows can meet their groups' parts of `stacked` [G, ...], and those parts.
  virtual bool hasParts(Value /*stacked*/) const { return true; }
  virtual Value partsOf(Value stacked) { return stacked; }
  /// Sees each op that `sumsByGroup`, in its turn.
  virtual void visitSum(Operation* /*op*/) {}

  Value groups() const { return groups_; }
  int64_t count() const { return count_; }
  int64_t rows() const { return countOf(groups_); }

private:
  bool isOwnProduct(Operation* op) const;
  /// Whether the op picks a row of a table by group.
  bool isOwnLookup(Operation* op) const;
  /// Whether the op treats each row by itself, with nothing else that the moved rows cannot meet.
  bool isRowWise(Operation* op) const;
  /// Whether the op's moved result is better made from its moved operands than moved itself.
  bool isMadeAgain(Operation* op) const;

  const Route& route(Builder& b);
  Value moved(Builder& b, Value value);
  Value move(Builder& b, Value value);
  void rebuild(Builder& b, Operation* op);
  /// The original form of a replaced value, from its moved rows.
  Value returned(Builder& b, Value value);

  Value groups_;
  int64_t count_;
  std::optional<Route> route_;
  /// The results of the ops that now work on moved rows.
  llvm::DenseSet<Value> replaced_;
  llvm::DenseMap<Value, Value> moved_, returned_;
};

} // namespace ingot::passes::sharding
