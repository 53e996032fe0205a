#include "codegen/cuda/source/strip.h"

#include <numeric>

namespace ingot::codegen::cuda {
namespace {

/// Only booleans could go wider, at the cost of a register each.
constexpr int64_t kWidestStrip = 8;

} // namespace

const std::string_view Strip::kDefinitions =
#include "codegen/cuda/source/strip.cu.inc"
    ;

void Strip::loadFrom(mlir::Value value, const std::string& address, int64_t access) {
  give(value, source_.fresh("p"));
  source_.line("const auto {} = load<{}, {}>({});", arrays_[value], width_, access, address);
}

void Strip::forEach(llvm::ArrayRef<mlir::Value> values, llvm::function_ref<void(Point&)> body) {
  for (mlir::Value value : values) {
    line_.hoist(value);
    for (mlir::BlockArgument input : kernel_.leavesBehind(value)) {
      const Leaf& leaf = kernel_.leafOf(input);
      if (leaf.kind != Leaf::Kind::load || line_.knows(input) || arrays_.contains(input))
        continue;
      const int64_t access =
          std::min(width_, accessWidth(kernel_.arguments[leaf.argument], leaf.at, axis_));
      if (access > 1)
        loadFrom(input, "&" + line_.at(axis_, start_).element(leaf.argument, leaf.at), access);
    }
  }
  source_.unrolled("e", width_, [&] {
    Point point = line_.at(axis_, "(" + start_ + " + e)");
    for (const auto& [value, array] : arrays_)
      point.give(value, array + "[e]");
    body(point);
  });
}

void Strip::fill(llvm::ArrayRef<std::string> packs, llvm::ArrayRef<mlir::Value> values) {
  forEach(values, [&](Point& point) {
    for (auto [pack, value] : llvm::zip(packs, values))
      source_.line("{}[e] = {};", pack, point[value]);
  });
}

std::string Strip::operator[](mlir::Value value) {
  std::string pack = declarePack(source_, value.getType(), width_);
  fill(pack, value);
  return pack;
}

void Strip::write(const Store& store, const std::string& pack) {
  if (width_ > 1 && store.at.strides[axis_] == 1) {
    source_.line("store<{}>(&{}, {});",
                 std::min(width_, accessWidth(kernel_.arguments[store.argument], store.at, axis_)),
                 line_.at(axis_, start_).element(store.argument, store.at), pack);
    return;
  }
  source_.unrolled("e", width_, [&] {
    const Point point = line_.at(axis_, "(" + start_ + " + e)");
    source_.line("{} = {}[e];", point.element(store.argument, store.at), pack);
  });
}

void Strip::store(llvm::ArrayRef<Store> stores) {
  if (stores.empty())
    return;
  const auto packs = llvm::map_to_vector(
      stores, [&](const Store& store) { return declarePack(source_, store.element, width_); });
  fill(packs, valuesOf(stores));
  for (auto [store, pack] : llvm::zip(stores, packs))
    write(store, pack);
}

std::string declarePack(Source& source, mlir::Type element, int64_t width, llvm::StringRef extent) {
  std::string name = source.fresh("r");
  source.line("Pack<{}, {}> {}{};", typeName(element).str(), width, name, extent.str());
  return name;
}

int64_t stripWidth(const Kernel& kernel) {
  const int64_t last = std::ssize(kernel.space) - 1;
  int64_t width = std::gcd(kWidestStrip, kernel.space[last]);
  auto narrowTo = [&](unsigned argument, const ir::Layout& at) {
    if (std::ssize(at.strides) > last && at.strides[last] == 1)
      width = std::min(width, accessWidth(kernel.arguments[argument], at, last));
  };
  for (const Leaf& leaf : kernel.leaves)
    if (leaf.kind == Leaf::Kind::load)
      narrowTo(leaf.argument, leaf.at);
  for (const Store& store : kernel.stores)
    narrowTo(store.argument, store.at);
  return width;
}

std::vector<std::string> unflatten(Source& source, const std::string& flat,
                                   llvm::ArrayRef<int64_t> sizes, int64_t width) {
  std::vector<std::string> indices;
  for (auto [axis, size] : llvm::enumerate(sizes)) {
    if (size == 1) {
      indices.emplace_back("Index(0)");
      continue;
    }
    const bool isLast = axis + 1 == sizes.size();
    std::string index = flat;
    if (const int64_t inner = ir::product(sizes.drop_front(axis + 1)) / width; inner > 1)
      index += fmt::format(" / {}", inner);
    if (ir::product(sizes.take_front(axis)) > 1)
      index += fmt::format(" % {}", isLast ? size / width : size);
    if (isLast && width > 1)
      index += fmt::format(" * {}", width);
    indices.push_back(source.fresh("i"));
    source.line("const Index {} = {};", indices.back(), index);
  }
  return indices;
}

llvm::SmallVector<mlir::Value> valuesOf(llvm::ArrayRef<Store> stores) {
  return llvm::map_to_vector(stores, [](const Store& store) { return store.value; });
}

} // namespace ingot::codegen::cuda
