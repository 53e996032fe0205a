// A row of the table of ops.
#pragma once

#include "importer/calls/call.h"

namespace ingot::importer {

enum class Kind : uint8_t {
  /// The results are new tensors.
  plain,
  /// Likewise, and evaluation would draw them too.
  random,
  /// The results share the elements of "self", so changing one in place changes the other.
  view,
  /// A view if the strides of "self" allow it.
  reshape,
  /// "self" itself if it changes nothing, as `contiguous` and `to` may.
  conversion,
  /// It gives no result, and asserts something.
  assertion,
};

struct Op {
  /// Without "aten." and the overload, with spaces between them. Their in-place forms ("add_") and
  /// copying forms ("view_copy") need no row.
  std::string_view names;
  /// A result of another type than the archive's is converted. An op that changes nothing returns
  /// the very value that it got, and so hides nothing from recognize/.
  Results (*build)(const Call& call) = nullptr;
  Kind kind = Kind::plain;
  /// For a view: "self" after that result was changed in place. Default: a scatter.
  Value (*putBack)(const Call& call, size_t result, const Value& changed) = nullptr;
};

/// Runs the call's op, and makes the call the origin of its results.
Results build(Call& call);

} // namespace ingot::importer
