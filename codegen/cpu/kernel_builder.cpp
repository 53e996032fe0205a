#include "codegen/cpu/kernel_builder.h"

#include "codegen/cpu/routing.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/Matchers.h>

namespace ingot::codegen::cpu {

namespace LLVM = mlir::LLVM; // NOLINT(readability-identifier-naming): MLIR's own name.

Pointer Pointer::operator+(Num elements) const {
  Emitter& e = address.emitter();
  const Val bytes = e.index(elements) * ir::bytesOf(element);
  return {
      {e, LLVM::GEPOp::create(e, address.type(), e.getI8Type(), address, mlir::ValueRange{bytes})},
      element};
}

KernelBuilder::KernelBuilder(const Kernel& kernel, const Target& target, llvm::StringRef name,
                             mlir::Location location)
    : Emitter(location, location.getContext()), kernel(kernel), target(target), lanes(target.lanes),
      module_(mlir::ModuleOp::create(location)) {
  const mlir::Type pointer = LLVM::LLVMPointerType::get(getContext());
  mlir::Block* entry = addFunction(name, {pointer, getI64Type(), pointer}, true);
  const Pointer table = {{*this, entry->getArgument(0)}, getI64Type()};
  task_ = {*this, entry->getArgument(1)};
  scratch_ = {*this, entry->getArgument(2)};
  for (size_t i = 0; i < kernel.arguments.size(); ++i)
    arguments_.emplace_back(*this, LLVM::LoadOp::create(*this, pointer, (table + i).address));
}

mlir::Block* KernelBuilder::addFunction(llvm::StringRef name, llvm::ArrayRef<mlir::Type> parameters,
                                        bool exported) {
  setInsertionPointToEnd(module_->getBody());
  auto type = LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(getContext()), parameters);
  auto function = LLVM::LLVMFuncOp::create(
      *this, name, type, exported ? LLVM::Linkage::External : LLVM::Linkage::Internal);
  mlir::Block* entry = function.addEntryBlock(*this);
  setInsertionPointToStart(entry);
  setInsertionPoint(LLVM::ReturnOp::create(*this, mlir::ValueRange()));
  return entry;
}

void KernelBuilder::call(const std::string& name, const Vals& arguments,
                         llvm::function_ref<void(const Vals&)> define) {
  const llvm::SmallVector<mlir::Value> operands(arguments.begin(), arguments.end());
  if (!module_->lookupSymbol(name)) {
    const InsertionGuard guard(*this);
    mlir::Block* entry =
        addFunction(name, llvm::to_vector(mlir::ValueRange(operands).getTypes()), false);
    define(llvm::map_to_vector<4>(entry->getArguments(),
                                  [&](mlir::Value x) { return Val(*this, x); }));
  }
  LLVM::CallOp::create(*this, module_->lookupSymbol<LLVM::LLVMFuncOp>(name), operands);
}

void KernelBuilder::withLanes(int64_t count, llvm::function_ref<void()> body) {
  const llvm::SaveAndRestore wide(lanes, count);
  body();
}

Pointer KernelBuilder::scratch(int64_t elements) {
  const Pointer start = Pointer{scratch_, getI8Type()} + scratchBytes_;
  scratchBytes_ += llvm::alignTo(elements * sizeof(float), kCacheLine);
  return {start.address, getF32Type()};
}

mlir::VectorType KernelBuilder::vectorOf(mlir::Type element) {
  return mlir::VectorType::get(
      lanes, isHeldAsBits(element) ? getIntegerType(element.getIntOrFloatBitWidth()) : element);
}

mlir::Type KernelBuilder::storedType(mlir::Type element) {
  return element.isInteger(1) ? getI8Type() : vectorOf(element).getElementType();
}

Val KernelBuilder::splat(Val scalar) {
  return emit<mlir::vector::BroadcastOp>(vectorOf(scalar.type()), scalar);
}

Val KernelBuilder::firstLane(Val vector) { return emit<mlir::vector::ExtractOp>(vector, 0); }

Val KernelBuilder::ramp(Val start, int64_t step, mlir::Type element) {
  const auto steps = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
    return llvm::APInt(64, lane * step, true).trunc(element.getIntOrFloatBitWidth());
  });
  const Val first = splat(resize(start, element));
  return first +
         emit<mlir::arith::ConstantOp>(mlir::DenseElementsAttr::get(vectorOf(element), steps));
}

Val KernelBuilder::shuffle(Val a, Val b, llvm::function_ref<int64_t(int64_t)> laneOfBoth) {
  return emit<mlir::vector::ShuffleOp>(a, b, llvm::map_to_vector(llvm::seq(lanes), laneOfBoth));
}

// Each stage exchanges one bit of the row's number with the same bit of the lane's.
void KernelBuilder::transpose(llvm::MutableArrayRef<Val> rows) {
  for (int64_t bit = 1; bit < lanes; bit *= 2) {
    for (int64_t row = 0; row < lanes; ++row) {
      if ((row & bit) != 0)
        continue;
      const Val a = rows[row];
      const Val b = rows[row + bit];
      rows[row] = shuffle(a, b, [&](int64_t i) { return (i & bit) != 0 ? lanes + i - bit : i; });
      rows[row + bit] =
          shuffle(a, b, [&](int64_t i) { return (i & bit) != 0 ? lanes + i : i + bit; });
    }
  }
}

namespace {

/// How many lanes a mask has, if they are known to be the first ones; else 0.
int64_t knownLength(Mask mask) {
  mlir::DenseElementsAttr known;
  if (!mask || !mlir::matchPattern(mlir::Value(mask), mlir::m_Constant(&known)))
    return 0;
  const auto active = known.getValues<bool>();
  return std::ranges::is_sorted(llvm::to_vector(active), std::greater()) ? llvm::count(active, true)
                                                                         : 0;
}

Offsets strided(int64_t lanes, int64_t stride) {
  return llvm::map_to_vector<16>(llvm::seq(lanes), [&](int64_t lane) { return lane * stride; });
}

Val laneAddresses(KernelBuilder& k, Pointer start, int64_t stride) {
  const Val offsets = k.ramp(k.index(0), stride * ir::bytesOf(start.element), k.getI64Type());
  return {k, LLVM::GEPOp::create(k, k.vectorOf(start.address.type()), k.getI8Type(), start.address,
                                 mlir::ValueRange{offsets})};
}

} // namespace

Val KernelBuilder::load(Pointer from, int64_t stride, Mask mask) {
  if (stride > 1 && !mask && lanes <= 2 * target.lanes)
    return loadVectors(*this, from, strided(lanes, stride)).front();
  const mlir::Type stored = storedType(from.element);
  const mlir::VectorType type = vectorOf(stored);
  const auto alignment = static_cast<unsigned>(ir::bytesOf(stored));
  auto zeros = [&] { return mlir::Value(Num(0).as(*this, type)); };
  mlir::Value loaded;
  if (stride == 0) {
    loaded = splat({*this, LLVM::LoadOp::create(*this, stored, from.address, alignment)});
  } else if (stride != 1) {
    const Val addresses = laneAddresses(*this, from, stride);
    const Mask active = mask ? mask : firstLanes(lanes);
    loaded = LLVM::masked_gather::create(*this, type, addresses, active, zeros(), alignment);
  } else if (mask) {
    loaded = LLVM::MaskedLoadOp::create(*this, type, from.address, mask, zeros(), alignment);
  } else {
    loaded = LLVM::LoadOp::create(*this, type, from.address, alignment);
  }
  const Val value(*this, loaded);
  return from.element.isInteger(1) ? value != 0 : value;
}

void KernelBuilder::store(Pointer to, Val value, int64_t stride, Mask mask) {
  if (stride > 1 && !mask && lanes == target.lanes) {
    storeVectors(*this, to, strided(lanes, stride), {value});
    return;
  }
  const auto alignment = static_cast<unsigned>(ir::bytesOf(to.element));
  if (to.element.isInteger(1))
    value = resize(value, getI8Type());
  const int64_t length = knownLength(mask);
  // LLVM 22 turns a one-lane masked store of a truncated vector into a store of the wide element,
  // which overwrites its neighbour.
  if (stride == 0 || length == 1) {
    LLVM::StoreOp::create(*this, firstLane(value), to.address, alignment);
  } else if (stride != 1) {
    const Val addresses = laneAddresses(*this, to, stride);
    LLVM::masked_scatter::create(*this, value, addresses, mask ? mask : firstLanes(lanes),
                                 alignment);
  } else if (length > 0) {
    // A masked store is slow on some CPUs, and on all it stalls a load of what lies behind it.
    withLanes(length, [&] {
      LLVM::StoreOp::create(*this, shuffle(value, value, std::identity()), to.address, alignment);
    });
  } else if (mask) {
    LLVM::MaskedStoreOp::create(*this, value, to.address, mask, alignment);
  } else {
    LLVM::StoreOp::create(*this, value, to.address, isStreaming_ ? kCacheLine : alignment,
                          /*isVolatile=*/false, /*isNonTemporal=*/isStreaming_);
  }
}

void KernelBuilder::withStreaming(llvm::function_ref<void()> body) {
  const llvm::SaveAndRestore streaming(isStreaming_, true);
  body();
  // Non-temporal stores are not ordered with the store that tells other threads that the task is
  // done.
  LLVM::FenceOp::create(*this, LLVM::AtomicOrdering::seq_cst);
}

void KernelBuilder::prefetch(Pointer at, bool intoL1) {
  LLVM::Prefetch::create(*this, at.address, /*rw=*/0, /*hint=*/intoL1 ? 3 : 2, /*cache=*/1);
}

void KernelBuilder::keepOrder() {
  LLVM::FenceOp::create(*this, LLVM::AtomicOrdering::seq_cst, "singlethread");
}

Mask KernelBuilder::firstLanes(Num count) {
  const Val active = resize(atLeast(atMost(index(count), lanes), 0), getI32Type());
  const Val limit = splat(active);
  return ramp(index(0), 1, getI32Type()) < limit;
}

void KernelBuilder::withMask(Val start, int64_t size, bool mayPassEnd,
                             llvm::function_ref<void(Mask)> body) {
  if (!mayPassEnd && size % lanes == 0) {
    body({});
    return;
  }
  auto overhanging = [&] {
    body(mayPassEnd ? firstLanes(index(size) - start) : firstLanes(size % lanes));
  };
  if (size < lanes)
    overhanging();
  else
    when(start <= size - lanes, [&] { body({}); }, overhanging);
}

void KernelBuilder::forVectors(Val begin, Val end, int64_t size,
                               llvm::function_ref<void(Val, Mask)> body) {
  const int64_t whole = size / lanes * lanes;
  if (whole > 0)
    forRange(begin, whole == size ? end : atMost(end, whole), lanes, [&](Val i) { body(i, {}); });
  if (whole < size)
    when(end == size, [&] { body(index(whole), firstLanes(size - whole)); });
}

Vals KernelBuilder::unflatten(Val position, llvm::ArrayRef<int64_t> sizes) {
  Vals indices(sizes.size());
  for (auto axis = std::ssize(sizes) - 1; axis >= 0; --axis) {
    indices[axis] = axis > 0 || sizes[axis] == 1 ? position % sizes[axis] : position;
    position = position / sizes[axis];
  }
  return indices;
}

Val Blocks::begin(Val index) const {
  return count() == 1 ? index.emitter().index(0) : index * block;
}

Val Blocks::end(Val begin) const {
  if (count() == 1)
    return begin.emitter().index(size);
  return size % block == 0 ? begin + block : atMost(begin + block, size);
}

} // namespace ingot::codegen::cpu
