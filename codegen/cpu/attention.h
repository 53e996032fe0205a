// What the forward and the backward kernel of attention share.
//
// Both hold a tile of scores transposed, [keys][queries], with the lanes along the queries. A
// query's maximum and sum are then plain vectors, and no step needs a sum across lanes.
//
// Within a tile, work stops at the last query and key that exist and at the causal diagonal; a
// window and a mask skip whole tiles only. Work is rounded up to whole register tiles, whose
// surplus rows and lanes hold anything and reach no result. Where the products take pairs, one
// surplus key or query may complete a pair: its weights must then be zero.
#pragma once

#include "codegen/cpu/packing.h"
#include "codegen/cpu/tile_product.h"
#include "codegen/kernel/attention_problem.h"
#include "codegen/kernel/scalar_ops.h"

namespace ingot::codegen::cpu {

/// Where a tile lies: one head of one sequence, from a query and a key on.
struct TilePlace {
  Val batch, head, query, key;
  /// The keys that come before the sequence's first query; null for none.
  Val past = {};
};

/// The keys of a head, cut into tiles. They decide the order of the softmax's sums, so they depend
/// on the shape alone.
Blocks keyTilesOf(const AttentionProblem& problem);
/// `TilePlace::past` for one sequence.
Val pastOf(KernelBuilder& k, const AttentionProblem& problem, Val batch);
/// The first key of the first tile that the window leaves to the queries from `query` on.
Val firstKeyOf(const AttentionProblem& problem, Val query, Val past);
/// The end of the keys that causality and the window leave to the queries before `end`.
Val endKeyOf(const AttentionProblem& problem, Val end, Val past);
/// tanh(score / softcap), which is the capped score over the cap.
Val squash(const AttentionProblem& problem, Val score);

class AttentionTiles {
public:
  AttentionTiles(KernelBuilder& k, const AttentionProblem& problem);

  /// The queries and the keys, cut into tiles.
  const Blocks queries, keys;

  /// The 32-bit words that this many terms of a product take.
  int64_t words(int64_t terms) const { return llvm::divideCeilSigned(terms, tile_.termsPerWord); }
  bool takesPairs() const { return tile_.termsPerWord > 1; }
  /// The axis of a tile of q, k, v or dOut that a product sums over, and that is counted in words.
  enum class Depth : uint8_t { size, time };

  /// Scratch for a matrix that products may read and write.
  Matrix allocate(int64_t rows, int64_t columns);
  /// Scratch for several such matrices.
  struct Stack {
    Matrix operator[](Val index) const { return first.from(index * rows, 0); }

    Matrix first;
    int64_t rows;
  };
  Stack allocate(int64_t count, int64_t rows, int64_t columns);
  /// A tile of probabilities or of their gradients, [keys][queries], rounded for the products that
  /// sum over its keys and over its queries, and unrounded. A matrix that nothing reads is absent.
  struct Weights {
    std::optional<Matrix> overKeys, overQueries, unrounded;
  };
  /// Scratch for the probabilities of `scores`, which they overwrite unless they are packed in
  /// pairs.
  Weights allocateWeights(const Matrix& scores, bool overKeys, bool overQueries);
  /// Sets rows [begin, end) to zero.
  void clear(const Matrix& matrix, Num begin, Num end);

  /// Runs `body` with the number and the first query of each tile in [begin, end).
  void forTiles(Val begin, Val end, llvm::function_ref<void(Val tile, Val query)> body);
  /// Whether causality and the window let any query of the tile see any of its keys.
  Val isVisible(const TilePlace& place);
  /// Runs `body` unless the mask hides the tile's keys from all its queries up to `end`.
  void unlessMasked(const TilePlace& place, Val end, llvm::function_ref<void()> body);
  /// Call it before the first tile of keys, for the sums of `addToQueries`.
  void startSums(const Matrix& sums);
  /// Whether the sums of the tile's queries hold something to add to.
  Val followsKeys(const TilePlace& place);

  /// Copies the tile of `times` from `time` on of one head of a [batch, time, head, size] operand
  /// to `to`: [time][size], or transposed, [size][time].
  void load(mlir::Value operand, Val batch, Val head, const Blocks& times, Val time,
            const Matrix& to, Depth depth);
  /// The reverse of `load`, which scales each row by `factor`. It skips a result that is unused.
  void store(mlir::Value result, Val batch, Val head, const Blocks& times, Val time,
             const Matrix& from, llvm::function_ref<Val(Val row)> factor);

  /// Queues a tile of an operand or a result for prefetching during the products below. The tile
  /// that is queued last is fetched first.
  void expect(mlir::Value tensor, Val batch, Val head, Val time);
  void expectNothing() { upcoming_.clear(); }

  /// dots[key][query] = factor byKey[key] . byQueryT[.][query], over `size` terms.
  void computeDots(const Matrix& dots, const Matrix& byKey, const Matrix& byQueryT, int64_t size,
                   const TilePlace& place, double factor = 1);
  /// sums[query] += weights[key][query] byKey[key].
  void addToQueries(const Matrix& sums, const Weights& weights, const Matrix& byKey, int64_t size,
                    const TilePlace& place);
  /// sums[key] += weights[key][query] byQuery[query]
  void addToKeys(const Matrix& sums, const Weights& weights, const Matrix& byQuery, int64_t size,
                 const TilePlace& place);
  /// scores = cap(scale keys queries) + bias, and -infinity where the mask says so. `slopes` gets
  /// the soft cap's derivative.
  void computeScores(const Matrix& scores, const Matrix& byKey, const Matrix& byQueryT,
                     const TilePlace& place, const std::optional<Matrix>& slopes = {});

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
  void forStrips(const Matrix& scores, const TilePlace& place, llvm::ArrayRef<Weights> outputs,
                 llvm::function_ref<void(const Strip&)> body);
  /// Applies dropout to a value of one row.
  using Keep = llvm::function_ref<Val(Val)>;
  /// Gives a row of each output, and may change what the rows carry.
  using RowRule = llvm::function_ref<Vals(Val row, Vals& carried, Keep keep)>;
  /// Fills a strip of the outputs, row by row, and gives what the last row carries.
  Vals foldKeys(const TilePlace& place, const Strip& strip, llvm::ArrayRef<Weights> outputs,
                const Vals& initial, RowRule rule);

private:
  /// Stores an even row and the next.
  void storeWeights(const Weights& to, Val row, Val column, const std::array<Val, 2>& rows);
  void hideBeyondWindow(const Matrix& scores, const TilePlace& place, const Strip& strip);
  /// The rows of the strip from `column` on, within `withLanes`.
  Val rowsOfStrip(const TilePlace& place, Val column);
  /// How many keys of the tile its first `count` queries see, causality and the end considered.
  Val keysSeenBy(const TilePlace& place, Val count);
  /// Runs `body` with the first column and the shape of each register tile across `size` columns.
  void forPanels(int64_t size, llvm::function_ref<void(Val column, Tile tile)> body);
  /// The register tile whose columns are queries: one vector wide if that holds them all.
  Tile tileOfScores() const;

  KernelBuilder& k_;
  const AttentionProblem& problem_;
  /// The register tile of all products.
  Tile tile_;
  PrefetchStack upcoming_;
  Words key_;
  Val firstHead_;
};

} // namespace ingot::codegen::cpu
