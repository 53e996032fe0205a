// What the forward and the backward kernel of attention share.
//
// Both hold a tile of scores transposed, [keys][queries], with the lanes along the queries. A
// query's maximum and sum are then plain vectors, and no step needs a sum across lanes.
//
// Within a tile, work stops at the last query and key that exist and at the causal diagonal. It is
// rounded up to whole register tiles, whose surplus rows and lanes hold anything and reach no
// result.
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

  /// The queries and the keys, cut into tiles. The keys' side decides the order of the softmax's
  /// sums, so it depends on the shape alone.
  const Blocks queries, keys;

  /// Scratch for a matrix that products may read and write.
  Matrix allocate(int64_t rows, int64_t columns);
  /// Scratch for several such matrices.
  struct Stack {
    Matrix operator[](Val index) const { return first.from(index * rows, 0); }

    Matrix first;
    int64_t rows;
  };
  Stack allocate(int64_t count, int64_t rows, int64_t columns);
  /// Sets rows [begin, end) to zero.
  void clear(const Matrix& matrix, Num begin, Num end);

  /// Runs `body` with the number and the first query of each tile in [begin, end).
  void forTiles(Val begin, Val end, llvm::function_ref<void(Val tile, Val query)> body);
  /// Whether any query of the tile comes late enough to see any of its keys.
  Val isVisible(const TilePlace& place);

  /// Copies the tile of `times` from `time` on of one head of a [batch, time, head, size] operand,
  /// times `factor`, to `to`: [time][size], or transposed, [size][time].
  void load(mlir::Value operand, Val batch, Val head, const Blocks& times, Val time,
            const Matrix& to, double factor = 1);
  /// The reverse, for a result that may be unused, with a `factor` for each row if there is one.
  void store(mlir::Value result, Val batch, Val head, const Blocks& times, Val time,
             const Matrix& from, llvm::function_ref<Val(Val row)> factor = {});

  /// Has a tile of an operand or a result prefetched while the products below compute, ahead of
  /// those that were named before it.
  void expect(mlir::Value tensor, Val batch, Val head, Val time);
  void expectNothing() { upcoming_.clear(); }

  /// pairs[key][query] = byKey[key] . byQueryT[.][query], over `size` terms.
  void multiplyPairs(const Matrix& pairs, const Matrix& byKey, const Matrix& byQueryT, int64_t size,
                     const TilePlace& place);
  /// sums[query] += pairs[key][query] byKey[key]. The first tile of keys starts the sums.
  void addToQueries(const Matrix& sums, const Matrix& pairs, const Matrix& byKey, int64_t size,
                    const TilePlace& place);
  /// sums[key] += pairs[key][query] byQuery[query]
  void addToKeys(const Matrix& sums, const Matrix& pairs, const Matrix& byQuery, int64_t size,
                 const TilePlace& place);
  /// scores = keys queries + bias, and -infinity where the mask says so. The queries are scaled.
  void computeScores(const Matrix& scores, const Matrix& byKey, const Matrix& byQueryT,
                     const TilePlace& place);

  /// The queries of one register tile, as one vector, and the rows that hold the keys which any of
  /// them sees.
  struct Strip {
    Val column;
    /// A multiple of kKeysPerDraw.
    Val rows;
  };
  /// One draw gives the dropout bits of this many keys.
  static constexpr int64_t kKeysPerDraw = 4;
  /// Runs `body` on each strip, whose hidden scores are then -infinity. Below the strips it clears
  /// `outputs`, which the products may read.
  void forStrips(const Matrix& scores, const TilePlace& place, llvm::ArrayRef<Matrix> outputs,
                 llvm::function_ref<void(const Strip&)> body);
  /// Folds `body` over the rows of a strip. `keep` applies dropout to a value of that row.
  using Keep = llvm::function_ref<Val(Val)>;
  Val foldKeys(const TilePlace& place, const Strip& strip, Val initial,
               llvm::function_ref<Val(Val row, Val carried, Keep keep)> body);

private:
  /// How many keys of the tile its first `count` queries see, causality and the end considered.
  Val keysSeenBy(const TilePlace& place, Val count);
  /// Runs `body` with the first column and the shape of each register tile across `size` columns.
  void forPanels(int64_t size, llvm::function_ref<void(Val column, Tile tile)> body);

  KernelBuilder& k_;
  const AttentionProblem& problem_;
  /// The register tile of all products.
  Tile tile_;
  PrefetchStack upcoming_;
  Words key_;
  Val firstHead_;
};

} // namespace ingot::codegen::cpu
