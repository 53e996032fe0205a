#include "codegen/kernel/kernel.h"

#include "codegen/kernel/scalar_ops.h"
#include "ir/along.h"
#include "ir/grouped.h"

#include <fmt/format.h>
#include <llvm/ADT/SetVector.h>

namespace ingot::codegen {
namespace {

using ir::Layout;
using mlir::Value;

/// Walks a fusion from its results down, turning views into index maps and the rest into scalars.
class Describer {
public:
  Describer(ir::FusionOp fusion, Kernel& kernel)
      : fusion_(fusion), kernel_(kernel), e_(fusion.getLoc(), fusion.getContext()) {
    kernel.body = std::make_unique<mlir::Block>();
    e_.setInsertionPointToEnd(kernel.body.get());
  }

  void run() {
    for (auto [inner, result] : llvm::zip(fusion_.yielded(), fusion_.getResults())) {
      Layout at = ir::storageOf(result).layout;
      Value value;
      if (kernel_.kind == ir::FusionKind::attention)
        kernel_.storedResults.push_back(inner);
      if (auto delta = deltaOf(inner)) {
        kernel_.space = ir::Dims(ir::shapeOf(delta.getX()));
        kernel_.axis = delta.getAxes().front();
      }
      if (kernel_.kind == ir::FusionKind::attention && !deltaOf(inner)) {
        describeAnchor(inner.getDefiningOp());
      } else {
        const Layout place = *ir::placeIn(inner, kernel_.space, kernel_.axis);
        value = scalarAt(inner, place);
        at = *place.through(at);
      }
      kernel_.stores.push_back({value, ir::elementOf(result), argumentFor({result}), at});
    }
  }

private:
  /// The op, if a value is the `delta` that a gradient of attention sums for itself.
  ir::ReduceOp deltaOf(Value value) const {
    return kernel_.kind == ir::FusionKind::attention ? value.getDefiningOp<ir::ReduceOp>()
                                                     : nullptr;
  }

  Val load(Value tensor, const Layout& at) {
    const unsigned argument = argumentFor({tensor, at.offset});
    return addLeaf({Leaf::Kind::load, argument, Layout(at.sizes, at.strides)},
                   ir::elementOf(tensor));
  }

  unsigned argumentFor(const Argument& argument) {
    if (!llvm::is_contained(kernel_.arguments, argument))
      kernel_.arguments.push_back(argument);
    return llvm::find(kernel_.arguments, argument) - kernel_.arguments.begin();
  }

  Val addLeaf(const Leaf& leaf, mlir::Type type) {
    kernel_.leaves.push_back(leaf);
    return {e_, kernel_.body->addArgument(type, e_.getLoc())};
  }

  Val position(const Layout& at) {
    return addLeaf({.kind = Leaf::Kind::position, .at = at},
                   e_.getIntegerType(at.last() > INT32_MAX ? 64 : 32));
  }

  Val scalarAt(Value value, const Layout& at) {
    for (const auto& [layout, scalar] : known_[value])
      if (layout == at)
        return scalar;
    const Val scalar = compute(value, at);
    known_[value].emplace_back(at, scalar);
    return scalar;
  }

  Val compute(Value value, const Layout& at) {
    const mlir::Type element = ir::elementOf(value);
    if (auto input = mlir::dyn_cast<mlir::BlockArgument>(value))
      return load(fusion_.getOperand(input.getArgNumber()), at);
    // As the anchor's operand, `delta` is loaded from where the kernel has stored it.
    if (auto delta = deltaOf(value); delta && at.sizes != ir::shapeOf(delta.getX()))
      return load(fusion_.getResults().back(), at);
    mlir::Operation* op = value.getDefiningOp();
    if (const std::optional<double> splat = ir::splatOf(value))
      return Num(*splat).as(e_, element);
    if (mlir::isa<ir::IotaOp>(op))
      return position(at);
    if (auto random = mlir::dyn_cast<ir::RandomOp>(op)) {
      const Words key = keyOf(random.getStream(), random.getSite(), at.sizes);
      const Value given = random.getPositions();
      return randomUniform(key, given ? scalarAt(given, at) : position(at));
    }
    if (mlir::isa<ir::MatmulOp, ir::GatherOp, ir::ScatterAddOp, ir::UpdateSliceOp, ir::PutRowsOp,
                  ir::UpdateRowsOp>(op))
      return anchorResult(op, at);
    if (mlir::isa<ir::GatherAlongOp, ir::ArgmaxAlongOp, ir::ScatterAlongOp, ir::CumulateOp,
                  ir::ArgsortOp, ir::GroupedMatmulOp, ir::GroupedOuterOp>(op))
      return anchorResult(op, at);

    const auto accesses = *ir::operandAccesses({value, at});
    const auto x = llvm::map_to_vector(
        accesses, [&](const ir::Access& access) { return scalarAt(access.value, access.at); });
    if (auto reduce = mlir::dyn_cast<ir::ReduceOp>(op)) {
      const Val result = addLeaf({.kind = Leaf::Kind::given, .at = at}, element);
      kernel_.reductions.push_back({reduce.getReducer(), x.front(), result});
      return result;
    }
    return mlir::isa<ir::View>(op) ? x.front() : emitPointwise(op, x);
  }

  Words keyOf(Value stream, Value site, llvm::ArrayRef<int64_t> space) {
    auto wordsOf = [&](Value tensor) {
      return llvm::map_to_vector(llvm::seq(ir::countOf(tensor)), [&](int64_t word) {
        return scalarAt(tensor, Layout(space, ir::Dims(space.size(), 0), word));
      });
    };
    const auto streamWords = wordsOf(stream);
    return randomKey(streamWords, wordsOf(site));
  }

  Val anchorResult(mlir::Operation* op, const Layout& at) {
    describeAnchor(op);
    const mlir::Type element = ir::elementOf(op->getResult(0));
    auto matmul = mlir::dyn_cast<ir::MatmulOp>(op);
    const bool sums = matmul || ir::Grouped::of(op);
    Val result = addLeaf({.kind = Leaf::Kind::given, .at = at}, sums ? e_.getF32Type() : element);
    kernel_.anchorResult = result;
    if (matmul && !matmul.getScales().empty())
      result = result * (Val(e_, kernel_.input(matmul.getScales()[0])) *
                         Val(e_, kernel_.input(matmul.getScales()[1])));
    if (matmul && matmul.getBias())
      result = result + convert({e_, kernel_.input(matmul.getBias())}, e_.getF32Type());
    return convert(result, element);
  }

  void describeAnchor(mlir::Operation* op) {
    if (std::exchange(kernel_.anchor, op))
      return;
    llvm::SmallVector<Value, 2> keyOperands;
    for (Value operand : op->getOperands()) {
      Layout at = Layout::dense(ir::shapeOf(operand));
      auto matmul = mlir::dyn_cast<ir::MatmulOp>(op);
      if (matmul && operand == matmul.getLhs()) {
        kernel_.leftAxes = ir::LeftAxes::of(matmul);
        at = kernel_.leftAxes.layout(matmul);
      } else if (matmul && llvm::is_contained(matmul.getExtras(), operand)) {
        ir::Dims strides(kernel_.space.size(), 0);
        strides.back() = operand == matmul.getBias() ? 1 : 0;
        at = Layout(kernel_.space, strides);
      } else if (mlir::isa<ir::GroupedOuterOp>(op) && ir::isFloat(operand)) {
        at.sizes.insert(at.sizes.begin(), kernel_.space.front());
        at.strides.insert(at.strides.begin(), 0);
      }
      auto attention = mlir::dyn_cast<ir::AttentionOp>(op);
      if (kernel_.kind == ir::FusionKind::attention && ir::elementOf(operand).isInteger(32) &&
          ir::rankOf(operand) == 1 && !(attention && operand == attention.getPast()))
        keyOperands.push_back(operand);
      else
        kernel_.anchorInputs[operand] = scalarAt(operand, at);
    }
    if (!keyOperands.empty())
      llvm::append_range(kernel_.randomKey, keyOf(keyOperands[0], keyOperands[1], {}));
  }

  ir::FusionOp fusion_;
  Kernel& kernel_;
  Emitter e_;
  llvm::DenseMap<Value, llvm::SmallVector<std::pair<Layout, Val>, 1>> known_;
};

/// Merges neighbours among the axes of `sizes`, which are those of each index map from `first` on,
/// wherever every map runs straight across both. One axis is left at the least.
void mergeAxes(llvm::ArrayRef<Layout*> layouts, int64_t first, ir::Dims& sizes) {
  for (auto axis = std::ssize(sizes) - 1; axis > 0; --axis) {
    const int64_t inner = first + axis;
    if (sizes[axis] > 1 && sizes[axis - 1] > 1 && llvm::any_of(layouts, [&](const Layout* at) {
          return at->strides[inner - 1] != sizes[axis] * at->strides[inner];
        }))
      continue;
    for (Layout* at : layouts) {
      at->sizes[inner - 1] *= sizes[axis];
      at->sizes.erase(at->sizes.begin() + inner);
      at->strides.erase(at->strides.begin() + (sizes[axis] > 1 ? inner - 1 : inner));
    }
    sizes[axis - 1] *= sizes[axis];
    sizes.erase(sizes.begin() + axis);
  }
}

/// Leaves a kernel without an anchor the fewest axes on each side of the one that it reduces.
void coalesceSpace(Kernel& kernel) {
  llvm::SmallVector<Layout*> layouts;
  for (Leaf& leaf : kernel.leaves)
    layouts.push_back(&leaf.at);
  for (Store& store : kernel.stores)
    layouts.push_back(&store.at);
  // Gives the number of axes that are left.
  auto merge = [&](int64_t first, int64_t end) {
    ir::Dims sizes(llvm::ArrayRef(kernel.space).slice(first, end - first));
    mergeAxes(layouts, first, sizes);
    if (sizes == ir::Dims{1}) {
      sizes.clear();
      for (Layout* at : layouts) {
        at->sizes.erase(at->sizes.begin() + first);
        at->strides.erase(at->strides.begin() + first);
      }
    }
    return std::ssize(sizes);
  };
  if (kernel.axis) {
    merge(*kernel.axis + 1, std::ssize(kernel.space));
    kernel.axis = merge(0, *kernel.axis);
  } else if (merge(0, std::ssize(kernel.space)) == 0) {
    for (Layout* at : layouts)
      *at = Layout({1}, {0}, at->offset);
  }
  kernel.space = kernel.stores.front().at.sizes;
}

void coalesceLeftOperand(Kernel& kernel, ir::MatmulOp op) {
  const auto layouts = llvm::map_to_vector(
      kernel.leavesBehind(kernel.input(op.getLhs())),
      [&](mlir::BlockArgument leaf) { return &kernel.leaves[leaf.getArgNumber()].at; });
  const int64_t batch = ir::rankOf(op) - 2;
  mergeAxes(layouts, batch, kernel.leftAxes.rows);
  mergeAxes(layouts, batch + std::ssize(kernel.leftAxes.rows), kernel.leftAxes.depth);
}

/// The place that the memory plan has given an op's result, if there is such a plan.
std::optional<int64_t> plannedOffsetOf(Value value) {
  auto result = mlir::dyn_cast<mlir::OpResult>(value);
  const auto offsets = result ? ir::kOffsets.of(result.getOwner()) : nullptr;
  return offsets ? std::optional(offsets[result.getResultNumber()]) : std::nullopt;
}

bool isInPlace(const Kernel& kernel) {
  auto base = mlir::dyn_cast<mlir::BlockArgument>(kernel.input(kernel.anchor->getOperand(0)));
  const Store& store = kernel.stores.front();
  if (!base || kernel.leafOf(base).kind != Leaf::Kind::load || kernel.stores.size() > 1 ||
      store.value != kernel.anchorResult || kernel.leafOf(base).at != store.at)
    return false;
  const Argument& from = kernel.arguments[kernel.leafOf(base).argument];
  const std::optional<int64_t> offset = plannedOffsetOf(from.tensor);
  return offset && from.offset == 0 &&
         offset == plannedOffsetOf(kernel.arguments[store.argument].tensor);
}

} // namespace

Kernel Kernel::describe(ir::FusionOp fusion) {
  Kernel kernel;
  kernel.kind = fusion.getKind();
  kernel.space = ir::Dims(fusion.getSpace());
  kernel.axis = fusion.getAxis();
  Describer(fusion, kernel).run();
  if (!kernel.anchor)
    coalesceSpace(kernel);
  else if (auto matmul = mlir::dyn_cast<ir::MatmulOp>(kernel.anchor))
    coalesceLeftOperand(kernel, matmul);
  else if (const std::optional<ir::Grouped> product = ir::Grouped::of(kernel.anchor))
    kernel.leftAxes = {{ir::shapeOf(product->lhs)[0]}, {ir::shapeOf(product->lhs)[1]}};
  else if (kernel.kind == ir::FusionKind::update)
    kernel.updatesInPlace = isInPlace(kernel);
  return kernel;
}

// Types, attributes and op names are unique within a context, so their addresses identify them.
std::string Kernel::fingerprint() const {
  std::string text;
  // Numbers and pointers as their bytes. Every list has its length first.
  auto put = [&](const auto&... parts) {
    (text.append(reinterpret_cast<const char*>(&parts), sizeof parts), ...);
  };
  auto putAll = [&](llvm::ArrayRef<int64_t> list) {
    put(list.size());
    llvm::for_each(list, put);
  };
  llvm::DenseMap<Value, size_t> numbers = {{Value(), 0}};
  auto define = [&](Value value) {
    put(value.getType().getAsOpaquePointer());
    numbers.try_emplace(value, numbers.size());
  };
  auto putMap = [&](const Layout& at) {
    putAll(at.sizes);
    putAll(at.strides);
    put(at.offset);
  };

  put(kind, axis.value_or(-1), updatesInPlace, leaves.size(), body->getOperations().size(),
      stores.size(), reductions.size(), storedResults.size(), anchor != nullptr);
  putAll(space);
  for (auto [leaf, value] : llvm::zip(leaves, body->getArguments())) {
    put(leaf.kind, leaf.argument);
    putMap(leaf.at);
    define(value);
  }
  for (mlir::Operation& op : *body) {
    put(op.getName().getAsOpaquePointer(), op.getPropertiesAsAttribute().getAsOpaquePointer(),
        op.getNumOperands());
    for (Value operand : op.getOperands())
      put(numbers.at(operand));
    define(op.getResult(0));
  }
  for (const Store& store : stores) {
    put(numbers.at(store.value), store.element.getAsOpaquePointer(), store.argument);
    putMap(store.at);
  }
  for (const Reduction& reduction : reductions)
    put(static_cast<int>(reduction.reducer), numbers.at(reduction.input));
  if (anchor) {
    put(anchor->getName().getAsOpaquePointer(),
        anchor->getPropertiesAsAttribute().getAsOpaquePointer(), anchor->getNumOperands());
    for (Value operand : anchor->getOperands())
      put(operand.getType().getAsOpaquePointer(), numbers.at(input(operand)));
    for (Value result : storedResults)
      put(mlir::cast<mlir::OpResult>(result).getResultNumber());
  }
  return text;
}

uint64_t Kernel::bytes() const {
  if (updatesInPlace) {
    // Only the run tells how many rows an update_rows names, so one counts.
    const Value values = anchor->getOperands().back();
    return 2 * ir::bytesOf(values) /
           (mlir::isa<ir::UpdateRowsOp>(anchor) ? ir::shapeOf(values)[0] : 1);
  }
  std::vector<int64_t> elements(arguments.size());
  auto touch = [&](unsigned argument, const Layout& at) {
    int64_t distinct = 1;
    for (auto [size, stride] : llvm::zip(at.sizes, at.strides))
      distinct *= stride == 0 ? 1 : size;
    // Windows overlap.
    distinct = std::min(distinct, at.last() + 1);
    // A gather reads only the rows of its table that it picks.
    if (kind == ir::FusionKind::gather || kind == ir::FusionKind::gather_along)
      distinct = std::min(distinct, ir::product(space));
    // A few rows read only their own groups' matrices.
    if (mlir::isa_and_nonnull<ir::GroupedMatmulOp>(anchor) && at.sizes.size() == 3)
      distinct = std::min(distinct, space[0] * at.sizes[1] * at.sizes[2]);
    elements[argument] = std::max(elements[argument], distinct);
  };
  for (const Leaf& leaf : leaves)
    if (leaf.kind == Leaf::Kind::load)
      touch(leaf.argument, leaf.at);
  for (const Store& store : stores)
    touch(store.argument, store.at);
  uint64_t total = 0;
  for (auto [argument, count] : llvm::zip(arguments, elements))
    total += count * ir::bytesOf(ir::elementOf(argument.tensor));
  return total;
}

std::vector<std::vector<Reduction>> Kernel::sweeps() const {
  std::vector<std::vector<Reduction>> sweeps;
  llvm::DenseMap<Value, size_t> knownAfter;
  for (const Reduction& reduction : reductions) {
    size_t sweep = 0;
    for (Value leaf : leavesBehind(reduction.input))
      sweep = std::max(sweep, knownAfter.lookup(leaf));
    sweeps.resize(std::max(sweeps.size(), sweep + 1));
    sweeps[sweep].push_back(reduction);
    knownAfter[reduction.result] = sweep + 1;
  }
  return sweeps;
}

std::vector<Store> Kernel::pointStores() const {
  std::vector<Store> kept = stores;
  std::erase_if(kept, [&](const Store& store) {
    return store.at.strides[*axis] == 0 || crossesRows(store.value);
  });
  return kept;
}

std::vector<Store> Kernel::lineStores() const {
  std::vector<Store> kept = stores;
  std::erase_if(kept, [&](const Store& store) { return store.at.strides[*axis] != 0; });
  return kept;
}

bool Kernel::crossesRows(Value value) const {
  auto leaf = mlir::dyn_cast<mlir::BlockArgument>(value);
  return leaf && leafOf(leaf).kind == Leaf::Kind::given && leafOf(leaf).at.strides[*axis] != 0;
}

llvm::SmallVector<mlir::BlockArgument> Kernel::leavesBehind(Value value) const {
  llvm::SmallVector<mlir::BlockArgument> found;
  llvm::SmallSetVector<Value, 16> reached;
  reached.insert(value);
  for (size_t i = 0; i < reached.size(); ++i) {
    if (mlir::Operation* op = reached[i].getDefiningOp())
      reached.insert_range(op->getOperands());
    else
      found.push_back(mlir::cast<mlir::BlockArgument>(reached[i]));
  }
  return found;
}

void Kernel::forInvariants(Value value, llvm::function_ref<bool(Value)> isKnown,
                           llvm::function_ref<bool(size_t axis)> isBound,
                           llvm::function_ref<void(Value)> emit) const {
  llvm::DenseSet<Value> varying;
  const auto visit = [&](const auto& self, Value part) -> bool {
    if (isKnown(part) || varying.contains(part))
      return !varying.contains(part);
    bool isInvariant = true;
    if (mlir::Operation* op = part.getDefiningOp()) {
      for (const Value operand : op->getOperands())
        isInvariant &= self(self, operand);
    } else {
      const Leaf& leaf = leafOf(mlir::cast<mlir::BlockArgument>(part));
      isInvariant = leaf.kind != Leaf::Kind::given;
      for (auto [axis, stride] : llvm::enumerate(leaf.at.strides))
        isInvariant &= stride == 0 || isBound(axis);
    }
    if (isInvariant)
      emit(part);
    else
      varying.insert(part);
    return isInvariant;
  };
  visit(visit, value);
}

const Store* Kernel::storeOf(Value anchorResult) const {
  const auto* found = llvm::find(storedResults, anchorResult);
  return found == storedResults.end() ? nullptr : &stores[found - storedResults.begin()];
}

} // namespace ingot::codegen
