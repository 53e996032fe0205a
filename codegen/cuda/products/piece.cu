// What one block computes: a tile of the result, over some of the depth.
struct Piece {
  // Only for a grouped product.
  Index group;
  Index firstRow, endRow, firstColumn;
  Index firstTerm, endTerm;
};
