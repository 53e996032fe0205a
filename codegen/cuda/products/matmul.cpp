// Our own products, a block for each tile of the result. A plain matmul comes here if the library
// cannot take its operands, or has no algorithm that the runtime trusts, and uses no tensor cores.
// The library has no grouped product, so in 16 bits ours runs on the tensor cores.

#include "codegen/cuda/emitters.h"
#include "codegen/cuda/source/strip.h"
#include "codegen/cuda/source/tensor_cores.h"
#include "ir/grouped.h"

#include <fmt/ranges.h>

namespace ingot::codegen::cuda {
namespace {

constexpr std::string_view kPiece =
#include "codegen/cuda/products/piece.cu.inc"
    ;
constexpr std::string_view kGroups =
#include "codegen/cuda/products/groups.cu.inc"
    ;
constexpr std::string_view kPlainTile =
#include "codegen/cuda/products/plain_tile.cu.inc"
    ;
constexpr std::string_view kTensorTile =
#include "codegen/cuda/products/tensor_tile.cu.inc"
    ;

constexpr int64_t kSmallTile = 64;
constexpr int64_t kLargeTile = 128;
// As in tensor_tile.cu: the terms of a step, the steps in shared memory, and 16 bytes of elements.
constexpr int64_t kStep = 32;
constexpr int64_t kStages = 3;
constexpr int64_t kChunk = 8;

class ProductEmitter {
public:
  explicit ProductEmitter(const Kernel& kernel)
      : kernel_(kernel), grouped_(ir::Grouped::of(kernel.anchor)),
        lhs_(kernel.input(kernel.anchor->getOperand(0))),
        rhs_(kernel.input(kernel.anchor->getOperand(1))), rowAxis_(std::ssize(kernel.space) - 2),
        usesTensorCores_(grouped_ && ir::isHalf(lhs_.getType())) {
    if (usesTensorCores_) {
      const int64_t rows = groupsRows() ? grouped_->evenShare() : kernel.space[rowAxis_];
      tileRows_ = rows > kSmallTile ? kLargeTile : kSmallTile;
      tileColumns_ = kLargeTile;
    }
  }

  Grid run() {
    define("Index", "kRows", kernel_.space[rowAxis_]);
    define("Index", "kColumns", kernel_.space.back());
    define("Index", "kDepth", ir::shapeOf(kernel_.anchor->getOperand(0)).back());
    define("int", "kTileRows", tileRows_);
    define("int", "kTileColumns", tileColumns_);
    parts_.emplace_back(kPiece);

    const int64_t blocks = findPiece();
    const bool groupsDepth = grouped_ && grouped_->isOuter;
    const Point batch = Point(kernel_, s_).at(batch_);
    addOperand("Lhs", lhs_, batch, {rowAxis_, groupsRows()}, {rowAxis_ + 1, groupsDepth});
    const int64_t depthAxis = grouped_ ? 1 : rowAxis_;
    addOperand("Rhs", rhs_, grouped_ ? batch.at(0, "p.group") : batch, {depthAxis + 1, false},
               {depthAxis, groupsDepth});
    Grid grid = {.blocks = blocks, .threads = kThreads};
    if (usesTensorCores_)
      finishOnTensorCores(batch, grid);
    else
      finishPlainly(batch);
    s_.line("multiplyTile(p, readLhs, readRhs, finish);");
    grid.definitions = fmt::format("{}\n{}", constants_, fmt::join(parts_, "\n"));
    grid.body = s_.take();
    return grid;
  }

private:
  struct Axis {
    int64_t number;
    /// A piece may start and end anywhere along it.
    bool isRagged;
  };

  bool groupsRows() const { return grouped_ && !grouped_->isOuter; }

  void define(std::string_view type, std::string_view name, const auto& value) {
    constants_ += fmt::format("constexpr {} {} = {};\n", type, name, value);
  }

  /// Prints the block's piece `p`, and gives the number of blocks.
  int64_t findPiece() {
    ir::Dims tiles = kernel_.space;
    tiles[rowAxis_] = groupsRows() ? grouped_->count + (grouped_->rows / tileRows_) + 1
                                   : llvm::divideCeilSigned(tiles[rowAxis_], tileRows_);
    tiles.back() = llvm::divideCeilSigned(tiles.back(), tileColumns_);
    batch_ = unflatten(s_, "Index(blockIdx.x)", tiles);
    const std::string down = batch_[rowAxis_];
    const std::string column = batch_.back() + " * kTileColumns";
    batch_.resize(rowAxis_);
    if (!grouped_) {
      s_.line("const Piece p = {{0, {} * kTileRows, kRows, {}, 0, kDepth}};", down, column);
      return ir::product(tiles);
    }
    define("Index", "kGroups", grouped_->count);
    define("Index", "kGroupedRows", grouped_->rows);
    parts_.push_back(deviceFunction(kernel_, "endAt", kernel_.input(grouped_->groups), 1));
    parts_.emplace_back(kGroups);
    if (groupsRows()) {
      s_.line("const Piece p = pieceOfRows(a, {}, {});", down, column);
      s_.line("if (p.firstRow >= p.endRow) return;");
    } else {
      s_.line("const Piece p = pieceOfDepth(a, {}, {} * kTileRows, {});", batch_[0], down, column);
    }
    return ir::product(tiles);
  }

  /// Prints the lambda that reads an operand at a row or a column, and at a term.
  void addOperand(const std::string& name, mlir::Value value, const Point& matrix, Axis side,
                  Axis depth) {
    const Leaf* load = plainLoad(kernel_, value);
    const bool isContiguousInDepth = load && load->at.strides[depth.number] == 1;
    const Axis inner = isContiguousInDepth ? depth : side;
    const bool isChunked =
        usesTensorCores_ && load && !inner.isRagged &&
        accessWidth(kernel_.arguments[load->argument], load->at, inner.number) == kChunk;
    define("bool", "k" + name + "IsContiguousInDepth", isContiguousInDepth);
    define("bool", "k" + name + "IsChunked", isChunked);
    s_.lambda("read" + name, "Index i, Index k", [&] {
      Point point = matrix.at(side.number, "i").at(depth.number, "k");
      if (isChunked)
        s_.line("return &{};", point.element(load->argument, load->at));
      else
        s_.line("return {}({});", usesTensorCores_ ? "" : "widen", point[value]);
    });
  }

  void finishPlainly(const Point& batch) {
    parts_.emplace_back(kPlainTile);
    s_.lambda("finish", "Index row, Index column, float sum", [&] {
      Point point = batch.at(rowAxis_, "row").at(rowAxis_ + 1, "column");
      point.give(kernel_.anchorResult, "sum");
      point.store(kernel_.stores);
    });
  }

  void finishOnTensorCores(const Point& batch, Grid& grid) {
    // A panel takes the most room if its lines run along the depth.
    const int64_t stage =
        (tileRows_ + tileColumns_) * (kStep + kChunk) * ir::bytesOf(lhs_.getType());
    const int64_t sums = tileRows_ * (tileColumns_ + kChunk) * int64_t{sizeof(float)};
    grid.sharedBytes = std::max(kStages * stage, sums);
    grid.residentBlocks = 2;
    const int64_t width = stripWidth(kernel_);
    define("int", "kStep", kStep);
    define("int", "kStages", kStages);
    define("int", "kStrip", width);
    define("int", "kSharedBytes", grid.sharedBytes);
    constants_ += elementDefinition(lhs_.getType());
    for (const std::string_view part : {Strip::kDefinitions, kAsyncCopy, kSquares, kTensorTile})
      parts_.emplace_back(part);
    s_.lambda("finish", "Index row, Index column, const Pack<float, kStrip>& sums", [&] {
      Strip strip(kernel_, s_, batch.at(rowAxis_, "row"), rowAxis_ + 1, "column", width);
      strip.give(kernel_.anchorResult, "sums");
      strip.store(kernel_.stores);
    });
  }

  const Kernel& kernel_;
  std::optional<ir::Grouped> grouped_;
  mlir::Value lhs_, rhs_;
  /// Of the result and of the left operand.
  int64_t rowAxis_;
  bool usesTensorCores_;
  int64_t tileRows_ = kSmallTile, tileColumns_ = kSmallTile;
  /// The indices before the row's.
  std::vector<std::string> batch_;
  std::string constants_;
  std::vector<std::string> parts_;
  Source s_;
};

} // namespace

Grid emitMatmul(const Kernel& kernel) { return ProductEmitter(kernel).run(); }

} // namespace ingot::codegen::cuda
