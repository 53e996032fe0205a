// What the two grouped products of ods/contraction.td share.
#pragma once

#include "ir/builder.h"

namespace ingot::ir {

/// The fields of a grouped_matmul or a grouped_outer.
struct Grouped {
  /// Nothing for any other op, or for null.
  static std::optional<Grouped> of(Operation* op);

  /// Products over the same groups. The result is f32 unless `element` says otherwise.
  Term matmul(Builder& b, Value left, Value matrices, Type element = {}) const;
  Term outer(Builder& b, Value columns, Value right, Type element = {}) const;

  int64_t flops() const;
  /// The rows of a group, if all have as many.
  int64_t evenShare() const { return llvm::divideCeilSigned(filled, count); }

  Value lhs, rhs, groups;
  bool isOuter = false;
  bool isSorted = false;
  /// R and G.
  int64_t rows = 0, count = 0;
  /// The rows that have a group, on average.
  int64_t filled = 0;
};

/// The k of `groups` [T k] that are T choices of the top k among `count`: no such run of k names a
/// group twice, or one out of range. Nothing if that is not known.
std::optional<int64_t> distinctChoicesIn(Value groups, int64_t count);

} // namespace ingot::ir
