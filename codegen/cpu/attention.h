// What the forward and the backward kernel of attention share.
//
// Both hold a tile of scores transposed, [keys][queries], with the lanes along the queries. A
// query's maximum and sum are then plain vectors, and no step needs a sum across lanes.
#pragma once

#include "codegen/cpu/packing.h"
#include "codegen/cpu/tile_product.h"
#include "codegen/kernel/attention_problem.h"
#include "codegen/kernel/scalar_ops.h"

namespace ingot::codegen::cpu {

/// Where a tile lies: one head of one sequence, from a query and a key on.
struct TilePlace {
  Val batch, head, query, key;
};

class AttentionTiles {
public:
  AttentionTiles(KernelBuilder& k, const AttentionProblem& problem);

  /// A tile's sides. The keys' side decides the order of the softmax's sums, so it depends on the
  /// shape alone.
  const int64_t tileQueries, tileKeys;
  /// The queries that share each packed tile of keys and values: a few tiles.
  const Blocks stretches;

  /// Scratch for `rows` rows, padded to whole vectors both ways.
  Matrix allocate(int64_t rows, int64_t columns);
  int64_t padded(int64_t size) const { return llvm::alignTo(size, k_.lanes); }

  /// Scratch with one matrix of `rows` by `columns` for each tile of a stretch.
  struct PerTile {
    Matrix operator[](Val tile) const { return first.from(tile * rows, 0); }

    Matrix first;
    int64_t rows;
  };
  PerTile allocatePerTile(int64_t rows, int64_t columns);
  /// Runs `body` with the number and the first query of each tile in the stretch from `begin`.
  void forTiles(Val begin, llvm::function_ref<void(Val tile, Val query)> body);
  /// Runs `body` with the first key of each tile that a query of the stretch may see.
  void forKeyTiles(Val begin, bool skipHidden, llvm::function_ref<void(Val key)> body);
  /// Runs `body` unless causality hides the whole tile.
  void unlessHidden(const TilePlace& place, llvm::function_ref<void()> body);

  /// Copies `count` positions from `time` on of one head of a [batch, time, head, size] operand,
  /// times `factor`, to `to`: [time][size], or transposed, [size][time].
  void load(mlir::Value operand, Val batch, Val head, Val time, int64_t count, const Matrix& to,
            double factor = 1);
  /// Stores a tile's `from` [size][queries], times `factor` for each vector of queries, as one head
  /// of a [batch, queries, head, size] result.
  void storeTransposed(mlir::Value result, const TilePlace& place, const Matrix& from,
                       llvm::function_ref<Val(Val column)> factor);
  void fill(const Matrix& matrix, Num rows, double value);

  /// scores = keys queries + bias, and -infinity where the mask says so. The queries are scaled.
  void computeScores(const Matrix& scores, const Matrix& keys, const Matrix& queries,
                     const TilePlace& place);

  /// What decides which keys one vector of queries sees and keeps.
  struct Lanes {
    /// i32: the last key that each query sees, counted from the tile's first; -1 for none.
    Val lastKey;
    /// i32: each query's dropout counter.
    Val counter;
  };
  Lanes lanesAt(const TilePlace& place, Val column);
  Val isVisible(const Lanes& lanes, Val row);
  /// Folds `body` over the rows of a tile. `keep` applies dropout to a value of that row.
  using Keep = llvm::function_ref<Val(Val)>;
  Val foldKeys(const TilePlace& place, const Lanes& lanes, Val initial,
               llvm::function_ref<Val(Val row, Val carried, Keep keep)> body);

private:
  KernelBuilder& k_;
  const AttentionProblem& problem_;
  Words key_;
  Val firstHead_;
};

} // namespace ingot::codegen::cpu
