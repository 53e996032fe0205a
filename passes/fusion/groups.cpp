// Greedy grouping: in program order, each root joins the latest group that it reads from, or else
// one that reads what it reads, if one kernel can do both. Where the target can, a row kernel
// then takes the column reductions of what it reads or computes, and attention's gradient its
// `delta`.

#include "passes/fusion/groups.h"

#include "ir/analysis/addend.h"
#include "ir/analysis/turns.h"
#include "passes/plan/overlap.h"

#include <llvm/ADT/SetVector.h>

namespace ingot::passes {
namespace {

/// Bounds a kernel's size and the registers it needs.
constexpr size_t kMostRoots = 40;
/// Bounds the depth to which the back ends recurse, through all of a kernel's roots.
constexpr int kLongestChain = 512;
/// The search for a cycle gives up, and assumes one, after this many groups.
constexpr size_t kLongestSearch = 256;

using GroupId = size_t;

Group groupOf(Value root) {
  Group group{.kind = anchorKind(root.getDefiningOp()).value_or(FusionKind::loop),
              .space = Roots::ownPlace(root).sizes};
  if (auto reduce = root.getDefiningOp<ReduceOp>())
    group.axis = reduce.getAxes().front();
  return group;
}

/// The sizes before, along and after the reduced axis, which fix the order of its sums.
std::array<int64_t, 3> linesOf(const Group& group) {
  const ArrayRef<int64_t> space = group.space;
  return {product(space.take_front(*group.axis)), space[*group.axis],
          product(space.drop_front(*group.axis + 1))};
}

bool isBackward(Value value) { return value.getDefiningOp()->hasAttr(kBackward); }

/// A long axis with a remainder is reduced in two parts.
bool reducesPartOf(Value root, const Access& leaf) {
  return root.getDefiningOp<ReduceOp>() && countOf(leaf.value) > product(leaf.at.sizes);
}

/// Whether a group only reduces the columns of blocks that a row kernel of the target can take.
bool suitsRowKernel(const Group& group, const Target& target) {
  if (group.kind != FusionKind::column || group.roots.empty() ||
      *group.axis != std::ssize(group.space) - 2)
    return false;
  const auto [blocks, rows, length] = linesOf(group);
  const ColumnsInRows& limits = target.columnsInRows;
  return rows == target.columns.block && blocks >= limits.leastBlocks &&
         length >= limits.shortestRow && length <= limits.longestRow &&
         length % limits.rowMultiple == 0 && llvm::all_of(group.roots, [](Value root) {
           return root.getDefiningOp<ReduceOp>() && placeOf(root) == Place::device;
         });
}

class Grouper {
public:
  Grouper(Function entry, const Scans& scans, const Roots& roots, const Target& target, bool fuse)
      : scans_(scans), turns_(entry, scans), roots_(roots), target_(target), fuse_(fuse) {}

  std::vector<Group> run(Function entry) {
    for (Operation& op : entry.front()) {
      if (mlir::isa<ConcatOp>(op) || isScanOp(&op) || isAsynchronous(&op))
        addWithoutKernel(&op);
      else if (op.getNumResults() > 0 && roots_.contains(op.getResult(0)))
        addRoot(&op);
      else if (mlir::isa<WriteOp, SendOp, mlir::func::ReturnOp>(op))
        for (Value operand : op.getOperands())
          ++usesOutside_[operand];
    }
    if (fuse_ && phaseOf(entry) != Phase::apply) {
      for (AttentionGradOp gradient : entry.getOps<AttentionGradOp>())
        takeDelta(gradient);
      moveColumnsIntoRows();
    }
    std::erase_if(groups_, [](const Group& group) { return group.roots.empty(); });
    for (Group& group : groups_)
      for (Value root : group.roots)
        if (usesOutside_.lookup(root) > 0)
          group.outputs.push_back(root);
    return std::move(groups_);
  }

private:
  GroupId open(Group group) {
    groups_.push_back(std::move(group));
    users_.emplace_back();
    return groups_.size() - 1;
  }

  void dependOn(GroupId user, Value value) {
    if (auto owner = owners_.find(value); owner != owners_.end() && owner->second != user) {
      users_[owner->second].insert(user);
      ++usesOutside_[value];
    }
  }

  /// An op that needs no kernel is a group without roots, because cycles can run through it.
  void addWithoutKernel(Operation* op) {
    const GroupId id = owners_[op->getResult(0)] = open({});
    for (Value operand : op->getOperands())
      dependOn(id, operand);
    if (!mlir::isa<EndScanOp>(op))
      return;
    for (Operation* part : scans_.loopEndedBy(op->getResult(0)).body)
      if (const auto owner = owners_.find(part->getResult(0)); owner != owners_.end())
        users_[owner->second].insert(id);
  }

  /// Computing a backward value in the forward pass would keep it in memory all the way.
  bool runTogether(Value a, Value b) const {
    return isBackward(a) == isBackward(b) && scans_.loopOf(a) == scans_.loopOf(b) &&
           turns_.of(a.getDefiningOp()) == turns_.of(b.getDefiningOp());
  }

  void addRoot(Operation* op) {
    const Value root = op->getResult(0);
    const Indexing reads = roots_.reads(root, Roots::ownPlace(root));
    const ArrayRef<Access> leaves = reads.leaves;
    const std::optional<GroupId> joined = fuse_ ? join(root, reads) : std::nullopt;
    const GroupId id = joined ? *joined : open(groupOf(root));
    const int chain = chainIn(id, reads);
    for (Value result : op->getResults()) {
      groups_[id].roots.push_back(result);
      owners_[result] = id;
      chains_[result] = chain;
    }
    const Value whole = storageOf(root).buffer;
    for (const Access& leaf : leaves) {
      dependOn(id, leaf.value);
      if (!leaf.foreign && countOf(leaf.value) == product(leaf.at.sizes))
        latestReaders_[leaf.value] = id;
      if (reducesPartOf(root, leaf))
        latestPartSums_[{leaf.value, leaf.at.offset}] = id;
      if (!leaf.foreign && whole != root)
        latestPieces_[{whole, leaf.value}] = id;
    }
  }

  /// The length of the chain of ops that would lead to a root with these reads, if it joined the
  /// group.
  int chainIn(GroupId id, const Indexing& reads) const {
    int before = 0;
    for (const Access& leaf : reads.leaves)
      if (chains_.contains(leaf.value) && owners_.at(leaf.value) == id)
        before = std::max(before, chains_.at(leaf.value));
    return before + reads.depth;
  }

  bool isLibraryCall(GroupId id) const {
    return groups_[id].kind == FusionKind::matmul && !target_.fusesIntoMatmul;
  }

  /// Whether a library's matmul can compute `root` too, by adding its result to a buffer.
  bool takesAddend(GroupId id, Value root) const {
    auto copy = root.getDefiningOp<CopyOp>();
    const Value value = copy && !roots_.contains(copy.getX()) ? copy.getX() : root;
    std::optional<ProductSum> sum = productSumOf(value);
    return sum && groups_[id].roots.size() == 1 && groups_[id].roots.front() == sum->product &&
           roots_.isLeaf(sum->addend) && storageOf(root).buffer == root &&
           (value == root || value.hasOneUse()) &&
           (!sum->accumulates || !roots_.contains(value.getDefiningOp<SelectOp>().getIfFalse()));
  }

  std::optional<GroupId> join(Value root, const Indexing& reads) {
    const ArrayRef<Access> leaves = reads.leaves;
    SmallVector<GroupId> producers;
    for (const Access& leaf : leaves)
      if (owners_.contains(leaf.value))
        producers.push_back(owners_.at(leaf.value));
    llvm::sort(producers, std::greater<>());
    llvm::SmallSetVector<GroupId, 8> candidates(producers.begin(), producers.end());
    for (const Access& leaf : leaves)
      if (latestReaders_.contains(leaf.value) && countOf(leaf.value) == product(leaf.at.sizes))
        candidates.insert(latestReaders_.at(leaf.value));
    for (const Access& leaf : leaves)
      if (auto sibling = latestPartSums_.find({leaf.value, leaf.at.offset});
          sibling != latestPartSums_.end() && reducesPartOf(root, leaf))
        candidates.insert(sibling->second);
    // Pieces of one concat may each read only part of a larger value, as a transform of tiles does.
    const Value whole = storageOf(root).buffer;
    for (const Access& leaf : leaves)
      if (auto sibling = latestPieces_.find({whole, leaf.value}); sibling != latestPieces_.end())
        candidates.insert(sibling->second);

    // A group that waited for a later product would keep its own operands alive meanwhile.
    const auto* matmul = llvm::find_if(producers, [&](GroupId id) { return isLibraryCall(id); });
    const GroupId earliest = matmul == producers.end() ? 0 : *matmul;
    for (GroupId id : candidates) {
      if (id < earliest || (isLibraryCall(id) && !takesAddend(id, root)) ||
          chainIn(id, reads) > kLongestChain)
        continue;
      if (std::optional<Group> wider = widened(id, root); wider && !reachesAny(id, producers)) {
        groups_[id] = std::move(*wider);
        return id;
      }
    }
    return std::nullopt;
  }

  /// The group as it must be to take `root`, if it can. A loop becomes a reduction to take one.
  std::optional<Group> widened(GroupId id, Value root) const {
    Group group = groups_[id];
    if (group.roots.empty() || group.roots.size() >= kMostRoots ||
        group.kind == FusionKind::attention || group.kind == FusionKind::update ||
        !runTogether(group.roots.front(), root))
      return std::nullopt;

    Group own = groupOf(root);
    if (own.axis && group.kind == FusionKind::loop && product(own.space) == product(group.space)) {
      own.roots = group.roots;
      group = own;
      if (!llvm::all_of(group.roots, [&](Value member) { return fits(member, group, id); }))
        return std::nullopt;
    } else if (own.kind != FusionKind::loop &&
               !(own.axis && group.axis && linesOf(own) == linesOf(group))) {
      return std::nullopt;
    }
    return fits(root, group, id) ? std::optional(group) : std::nullopt;
  }

  /// Whether each point of the group's space can compute its element of `root` from memory and
  /// from what that same point computes.
  bool fits(Value root, const Group& group, GroupId id) const {
    auto place = [&](Value value) { return placeIn(value, group.space, group.axis); };
    auto isReduced = [&](Value value) { return countOf(value) < product(group.space); };
    const std::optional<Layout> at = place(root);
    if (!at || !at->through(storageOf(root).layout))
      return false;
    const Indexing reads = roots_.reads(root, *at);
    const bool perPoint = !isReduced(root) || root.getDefiningOp<ReduceOp>();
    return !reads.obstacle && llvm::all_of(reads.leaves, [&](const Access& leaf) {
      if (!owners_.contains(leaf.value) || owners_.at(leaf.value) != id)
        return true;
      // A row can be swept again once its reduction is known; long columns are swept once.
      const bool needsSecondSweep = perPoint && isReduced(leaf.value);
      return !leaf.foreign && leaf.at == place(leaf.value) &&
             !(needsSecondSweep && group.kind == FusionKind::column &&
               group.space[*group.axis] > target_.longestColumnSweptAgain);
    });
  }

  /// What the roots of a group read, once for each access.
  SmallVector<Value> leavesOf(const Group& group) const {
    SmallVector<Value> leaves;
    for (Value root : group.roots)
      for (const Access& leaf : roots_.reads(root, Roots::ownPlace(root)).leaves)
        leaves.push_back(leaf.value);
    return leaves;
  }

  /// Moves the sum of dOut times out into the gradient's group, if nothing else needs it. It is
  /// still the fusion's last result, since one of its kernels stores it for the other.
  void takeDelta(AttentionGradOp gradient) {
    const Value delta = stripViews(gradient.getDelta());
    if (!delta.getDefiningOp<ReduceOp>() || gradient.getDQ().use_empty() ||
        usesOutside_.lookup(delta) != 1)
      return;
    Group& sum = groups_[owners_.at(delta)];
    const ArrayRef<int64_t> heads = shapeOf(gradient.getDOut());
    const Dims byHead = {heads[0], heads[2], heads[1], heads[3]};
    if (sum.roots.size() != 1 || sum.space != byHead || sum.axis != 3 ||
        heads[3] > target_.widestHeadWithDelta)
      return;
    // The kernel of the queries' gradients sums each query's `delta` and then reads it.
    const Indexing reads = roots_.reads(gradient.getDelta(), Roots::ownPlace(gradient.getDelta()));
    const Layout own(heads.drop_back(), {heads[1] * heads[2], 1, heads[1]});
    const SmallVector<Value> factors = leavesOf(sum);
    // Its root, which is a copy if cuDNN cannot address the original.
    Value dOut = gradient.getDOut();
    if (!roots_.isLeaf(dOut))
      dOut = roots_.reads(dOut, Roots::ownPlace(dOut)).leaves.front().value;
    auto isOut = [](Value value) { return value.getDefiningOp<AttentionOp>(); };
    if (gradient.getDelta() == delta || reads.obstacle || reads.leaves.front().at != own ||
        factors.size() != 2 || llvm::none_of(factors, isOut) || !llvm::is_contained(factors, dOut))
      return;
    groups_[owners_.at(gradient.getDQ())].roots.push_back(delta);
    sum.roots.clear();
  }

  /// The row group must already read or compute all that the columns need. It then waits for
  /// nothing new, and keeps nothing alive for longer.
  void moveColumnsIntoRows() {
    auto suits = [&](const Group& group) { return suitsRowKernel(group, target_); };
    if (llvm::none_of(groups_, suits))
      return;
    llvm::DenseMap<Value, llvm::SmallSetVector<GroupId, 2>> rowsWith;
    for (auto [id, group] : llvm::enumerate(groups_))
      if (group.kind == FusionKind::row) {
        for (Value value : leavesOf(group))
          rowsWith[value].insert(id);
        for (Value value : group.roots)
          rowsWith[value].insert(id);
      }
    for (auto [id, group] : llvm::enumerate(groups_)) {
      const SmallVector<Value> leaves = suits(group) ? leavesOf(group) : SmallVector<Value>();
      if (leaves.empty())
        continue;
      for (GroupId rows : rowsWith.lookup(leaves.front())) {
        auto isThere = [&](Value leaf) { return rowsWith.lookup(leaf).contains(rows); };
        if (llvm::all_of(leaves, isThere) && moveInto(rows, id))
          break;
      }
    }
  }

  /// Gives the row group the roots of the column group, if one kernel can do both.
  bool moveInto(GroupId rows, GroupId columns) {
    const Group& own = groups_[columns];
    Group both = groups_[rows];
    if (linesOf(both)[1] != own.space.back() || product(both.space) != product(own.space) ||
        !runTogether(both.roots.front(), own.roots.front()) || reachesAny(columns, rows))
      return false;
    llvm::append_range(both.roots, own.roots);
    const size_t columnCount = llvm::count_if(both.roots, [](Value root) {
      return anchorKind(root.getDefiningOp()) == FusionKind::column;
    });
    if (columnCount == own.roots.size() || own.space.size() > both.space.size()) {
      both.space = own.space;
      both.axis = std::ssize(own.space) - 1;
    }
    if (columnCount > target_.columnsInRows.most ||
        !llvm::all_of(both.roots, [&](Value root) { return fits(root, both, rows); }))
      return false;
    for (Value leaf : leavesOf(own))
      if (llvm::is_contained(both.roots, leaf))
        --usesOutside_[leaf];
    users_[rows].insert_range(users_[columns]);
    groups_[rows] = std::move(both);
    groups_[columns].roots.clear();
    return true;
  }

  /// Whether one of `producers`, other than the group itself, depends on the group.
  bool reachesAny(GroupId id, ArrayRef<GroupId> producers) const {
    if (llvm::all_of(producers, [&](GroupId producer) { return producer == id; }))
      return false;
    llvm::SetVector<GroupId> reached;
    const auto givesUpAfter = [&](GroupId group) {
      if (users_[group].size() > kLongestSearch)
        return true;
      reached.insert_range(users_[group]);
      return reached.size() > kLongestSearch;
    };
    if (givesUpAfter(id))
      return true;
    for (size_t next = 0; next < reached.size();)
      if (const GroupId group = reached[next++];
          llvm::is_contained(producers, group) || givesUpAfter(group))
        return true;
    return false;
  }

  const Scans& scans_;
  Turns turns_;
  const Roots& roots_;
  const Target& target_;
  bool fuse_;
  std::vector<Group> groups_;
  /// For each group, the groups that read its results.
  std::vector<llvm::SmallSetVector<GroupId, 4>> users_;
  llvm::DenseMap<Value, GroupId> owners_;
  llvm::DenseMap<Value, int> chains_;
  llvm::DenseMap<Value, GroupId> latestReaders_;
  /// The group that reduces a part of a value, by the value and where the part starts.
  llvm::DenseMap<std::pair<Value, int64_t>, GroupId> latestPartSums_;
  /// The group of a concat's pieces, by the concat and a value that one of the pieces reads.
  llvm::DenseMap<std::pair<Value, Value>, GroupId> latestPieces_;
  /// How often something outside a root's group reads it.
  llvm::DenseMap<Value, int> usesOutside_;
};

} // namespace

std::vector<Group> groupRoots(Function entry, const Scans& scans, const Roots& roots,
                              const Target& target, bool fuse) {
  return Grouper(entry, scans, roots, target, fuse).run(entry);
}

} // namespace ingot::passes
