// The pieces of a grouped product, whose kGroupedRows rows are sorted into kGroups groups. The rows
// after the last group count as the group kGroups. Whatever `endAt` gives, no row is out of range.

__device__ inline Index beginOf(const Arguments& a, Index group) {
  if (group > kGroups)
    return kGroupedRows;
  const Index row = group == 0 ? 0 : int(endAt(a, group - 1));
  return row < 0 ? 0 : row < kGroupedRows ? row : kGroupedRows;
}

// grouped_matmul. A group's tiles have the numbers from this one on, with at most one to spare.
__device__ inline Index firstTileOf(const Arguments& a, Index group) {
  return group + beginOf(a, group) / kTileRows;
}

__device__ inline Piece pieceOfRows(const Arguments& a, Index tile, Index firstColumn) {
  Index group = 0;
  for (Index end = kGroups + 1; end - group > 1;) {
    const Index middle = (group + end) / 2;
    if (firstTileOf(a, middle) <= tile)
      group = middle;
    else
      end = middle;
  }
  const Index firstRow = beginOf(a, group) + (tile - firstTileOf(a, group)) * kTileRows;
  const bool hasMatrix = group < kGroups;
  return {hasMatrix ? group : 0, firstRow, beginOf(a, group + 1),
          firstColumn,           0,        hasMatrix ? kDepth : 0};
}

// grouped_outer
__device__ inline Piece pieceOfDepth(const Arguments& a, Index group, Index firstRow,
                                     Index firstColumn) {
  return {group, firstRow, kRows, firstColumn, beginOf(a, group), beginOf(a, group + 1)};
}
