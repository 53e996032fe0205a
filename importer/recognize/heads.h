// PyTorch's attention has [batch..., time, size], and ours [batch, time, heads, size].
#pragma once

#include "importer/recognize/masks.h"

namespace ingot::importer {

struct Attention {
  /// The keys and values may have fewer heads, or repeat theirs.
  Value queries;
  Value keys;
  Value values;
  /// Whether `keys` are [batch..., size, time].
  bool hasTransposedKeys = false;
  /// [batch, heads, queries, keys], into which all leading axes are folded.
  Shape scores;
  std::vector<ScoreChange> changes;
  bool isCausal = false;
  double scale = 1;
  double softcap = 0;
  double dropout = 0;
};

/// [batch, heads, queries, size], or nothing if our `attention` cannot apply the masks exactly.
std::optional<Value> attend(const Call& call, const Attention& attention);

/// The first value behind x's reshapes that has its last two axes.
Value matricesBehind(const Value& x);

/// `Attention::scores` for scores of this shape, of any rank from 2 on.
Shape foldedScores(const Shape& scores, const Value& queries);

} // namespace ingot::importer
