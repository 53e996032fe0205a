#pragma once

#include "codegen/cpu/tile_product.h"

namespace ingot::codegen::cpu {

/// Which side of a product a task learns only as it runs, from the rows of its group.
enum class Ragged : uint8_t { none, rows, depth };

struct MatmulShape {
  int64_t batch;
  int64_t rows;
  int64_t columns;
  /// In words.
  int64_t depth;
  int64_t termsPerWord;
  /// The left operand lies in memory with its rows, not its depth, adjacent.
  bool leftTransposed;
  /// The stride between rows, if the left operand is f32 in memory with its depth adjacent.
  std::optional<int64_t> leftPitch;
  Ragged ragged = Ragged::none;
};

/// How a matmul is cut for registers, caches and threads. A task owns a block of rows and columns.
struct MatmulTiling {
  /// The tiling with the least estimated time on the target's cores.
  static MatmulTiling choose(const MatmulShape& shape, const Target& target);

  Tile tile;
  /// Tiles read the left operand where it lies.
  bool leftInPlace;
  /// The rows of the left operand that meet all of a task's columns before the next ones do.
  int64_t band;
  /// In words.
  Blocks depth;
  /// A multiple of the band.
  Blocks rows;
  /// A multiple of the tile's width.
  Blocks columns;
  Ragged ragged = Ragged::none;
};

} // namespace ingot::codegen::cpu
