// A row reduction that also reduces the columns of each block of rows, as a norm's backward pass
// does for the gradients of its gain and of biases. The space ends in [rows of a block, length].
//
// Both kinds of sum keep the order that they have in kernels of their own. A team of threads takes
// the rows of one share (see `sharesOfColumn`) one after another, with the share's totals in its
// registers, and the shares then add up in order in shared memory.

#include "codegen/cuda/reductions/row.h"

namespace ingot::codegen::cuda {
namespace {

/// A thread's other registers hold what one sweep leaves for the next, and addresses.
constexpr int64_t kMostHeldBytes = int64_t{150} * 4;
constexpr int64_t kTotalBytes = 4;

class RowBlockEmitter {
public:
  RowBlockEmitter(const Kernel& kernel, bool prefetches)
      : kernel_(kernel), mayPrefetch_(prefetches), shape_(RowShape::of(kernel, kOrder)),
        rowAxis_(*kernel.axis - 1), rows_(kernel.space[rowAxis_]), shares_(sharesOfColumn(rows_)),
        teams_(std::min(shares_, kColumnThreads / shape_.threads)),
        strips_(llvm::divideCeilSigned(kernel.space.back(), shape_.threads * shape_.width)),
        printer_(kernel, kOrder, teams_, s_), block_(kernel, s_) {
    assert(shape_.threads >= kWarp && !shape_.isLong() && rows_ % shares_ == 0 &&
           "the target limits the rows whose columns a row kernel reduces");
    for (const Reduction& reduction : kernel.reductions)
      if (kernel.crossesRows(reduction.result))
        columns_.push_back(reduction);
    sharedBytes_ = offsetOfTotals(columns_.size());
  }

  Grid run() {
    const llvm::ArrayRef<int64_t> outer = llvm::ArrayRef(kernel_.space).drop_back(2);
    s_.line("const int lane = threadIdx.x % {};", shape_.threads);
    s_.line("const int team = threadIdx.x / {};", shape_.threads);
    s_.line("const Index block = {};", kBlock);
    block_ = block_.at(unflatten(s_, "block", outer));
    declarePrefetches();
    prefetch("team");
    stageVectors();
    s_.line("#pragma unroll 1");
    s_.block(fmt::format("for (int share = team; share < {}; share += {})", shares_, teams_), [&] {
      declareTotals();
      s_.line("#pragma unroll 1");
      s_.block(fmt::format("for (Index row = share; row < {}; row += {})", rows_, shares_),
               [&] { doRow(); });
      addShares();
    });
    return {.definitions = reducerDefinitions(),
            .body = s_.take(),
            .blocks = ir::product(outer),
            .threads = static_cast<int>(teams_ * shape_.threads),
            .sharedBytes = sharedBytes_};
  }

private:
  static constexpr SumOrder kOrder = SumOrder::fastest;

  /// A load for the team's next row, into the variable `name`.
  struct Prefetch {
    mlir::BlockArgument input;
    bool isPerPoint;
    std::string name;
  };

  int64_t offsetOfTotals(size_t column) const {
    return static_cast<int64_t>(column) * kernel_.space.back() * kTotalBytes;
  }

  /// So few rows are in work at once that memory would idle while they are computed. So each team
  /// loads its next row meanwhile, if its registers hold two rows besides the totals.
  void declarePrefetches() {
    int64_t pointBytes = std::ssize(columns_) * kTotalBytes;
    for (mlir::BlockArgument input : kernel_.body->getArguments()) {
      const Leaf& leaf = kernel_.leafOf(input);
      if (leaf.kind != Leaf::Kind::load || leaf.at.strides[rowAxis_] == 0)
        continue;
      const int64_t more = 2 * ir::bytesOf(input.getType());
      const std::string type = typeName(input.getType()).str();
      if (leaf.at.strides.back() == 0) {
        prefetches_.push_back({input, false, s_.fresh("next")});
        s_.line("{} {};", type, prefetches_.back().name);
      } else if (mayPrefetch_ && widthOf(leaf) == shape_.width &&
                 (pointBytes + more) * strips_ * shape_.width <= kMostHeldBytes) {
        pointBytes += more;
        prefetches_.push_back({input, true, s_.fresh("next")});
        s_.line("Pack<PackedStrip<{}, {}>, {}> {} = {{}};", type, shape_.width, strips_,
                prefetches_.back().name);
      }
    }
  }

  int64_t widthOf(const Leaf& leaf) const {
    return std::min(shape_.width,
                    accessWidth(kernel_.arguments[leaf.argument], leaf.at, *kernel_.axis));
  }

  void prefetch(const std::string& index) {
    const Point row = block_.at(rowAxis_, index);
    auto elementOf = [&](const Prefetch& each, const Point& point) {
      const Leaf& leaf = kernel_.leafOf(each.input);
      return point.element(leaf.argument, leaf.at);
    };
    for (const Prefetch& each : prefetches_)
      if (!each.isPerPoint)
        s_.line("{} = {};", each.name, elementOf(each, row));
    printer_.forEachStrip(row, [&](Strip&) {
      for (const Prefetch& each : prefetches_)
        if (each.isPerPoint)
          s_.line("{}[n].load(&{});", each.name, elementOf(each, row.at(*kernel_.axis, "column")));
    });
  }

  /// Copies what all rows read, such as a gain, to shared memory. From global memory its loads
  /// would queue behind those for the next row.
  void stageVectors() {
    for (mlir::BlockArgument input : kernel_.body->getArguments()) {
      const Leaf& leaf = kernel_.leafOf(input);
      if (leaf.kind != Leaf::Kind::load || leaf.at.strides[rowAxis_] != 0)
        continue;
      block_.hoist(input);
      const int64_t bytes =
          llvm::alignTo(kernel_.space.back() * ir::bytesOf(input.getType()), kVectorBytes);
      if (block_.knows(input) || sharedBytes_ + bytes > kPortableSharedBytes - kCombineRowBytes)
        continue;
      const std::string address =
          fmt::format("sharedAt<{}>({}) + column", typeName(input.getType()).str(),
                      std::exchange(sharedBytes_, sharedBytes_ + bytes));
      vectors_.emplace_back(input, address);
      s_.block("if (team == 0)", [&] {
        printer_.forEachStrip(block_, [&](Strip& strip) {
          const std::string pack = strip[input];
          s_.line("store<{}>({}, {});", shape_.width, address, pack);
        });
      });
    }
    if (!vectors_.empty())
      s_.line("__syncthreads();");
  }

  void declareTotals() {
    for (const Reduction& reduction : columns_) {
      const std::string totals =
          declarePack(s_, reduction.result.getType(), shape_.width, fmt::format("[{}]", strips_));
      s_.unrolled("e", strips_ * shape_.width, [&] {
        s_.line("{0}[e / {1}][e % {1}] = {2};", totals, shape_.width, identityOf(reduction));
      });
      printer_.columnTotals[reduction.result] = totals;
    }
  }

  void doRow() {
    Point row = block_.at(rowAxis_, "row");
    llvm::SmallVector<std::pair<mlir::Value, std::string>> strips;
    for (const Prefetch& each : prefetches_) {
      const std::string current = s_.fresh("p");
      s_.line("const auto {} = {};", current, each.name);
      if (each.isPerPoint)
        strips.emplace_back(each.input, current + "[n]");
      else
        row.give(each.input, current);
    }
    s_.line("const Index following = row + {0} < {1} ? row + {0} : share + {2};", shares_, rows_,
            teams_);
    s_.block(fmt::format("if (row + {0} < {1} || following < {0})", shares_, rows_),
             [&] { prefetch("following"); });
    printer_.supply = [this, strips](Strip& strip) {
      for (const auto& [input, pack] : strips)
        strip.give(input, pack);
      for (const auto& [input, address] : vectors_)
        strip.loadFrom(input, address, shape_.width);
    };
    printer_.reduce(row);
    printer_.store(row);
  }

  /// The teams take turns. The last share of all has the block's results, and stores them.
  void addShares() {
    auto addShare = [&](Strip& strip) {
      for (auto [i, reduction] : llvm::enumerate(columns_)) {
        const std::string totals = printer_.columnTotals.at(reduction.result) + "[n]";
        s_.line("addShare<{}>(sharedAt<{}>({}) + column, {}, share == 0);",
                reducerOf(reduction, kOrder), typeName(reduction.result.getType()).str(),
                offsetOfTotals(i), totals);
        for (const Store& store : kernel_.stores)
          if (store.value == reduction.result)
            s_.block(fmt::format("if (share == {})", shares_ - 1),
                     [&] { strip.write(store, totals); });
      }
    };
    s_.line("#pragma unroll 1");
    s_.block(fmt::format("for (int turn = 0; turn < {}; ++turn)", teams_), [&] {
      s_.block("if (turn == team)", [&] { printer_.forEachStrip(block_, addShare); });
      s_.line("__syncthreads();");
    });
  }

  const Kernel& kernel_;
  bool mayPrefetch_;
  RowShape shape_;
  int64_t rowAxis_, rows_, shares_, teams_, strips_;
  Source s_;
  RowPrinter printer_;
  Point block_;
  llvm::SmallVector<Reduction> columns_;
  llvm::SmallVector<Prefetch> prefetches_;
  /// Leaves in shared memory, each with the address of a strip.
  llvm::SmallVector<std::pair<mlir::Value, std::string>> vectors_;
  int64_t sharedBytes_ = 0;
};

} // namespace

Grid emitRowBlocks(const Kernel& kernel) {
  Grid grid = RowBlockEmitter(kernel, /*prefetches=*/true).run();
  grid.leanerBody = RowBlockEmitter(kernel, /*prefetches=*/false).run().body;
  return grid;
}

} // namespace ingot::codegen::cuda
