#include "codegen/cpu/routing.h"

#include <llvm/ADT/DenseSet.h>

namespace ingot::codegen::cpu {
namespace {

/// The index that leaves a lane of a shuffle's result undefined.
constexpr int64_t kAnyLane = -1;

/// Plans the two-source shuffles from some vectors to others. It halves the wanted vectors again
/// and again, and for each half first packs what it needs into fewer sources. For a square
/// transpose that is the usual butterfly of n log n shuffles.
class Router {
public:
  /// Values are numbered from the sources on, through the results of the steps.
  struct Step {
    size_t a, b;
    llvm::SmallVector<int64_t, 16> lanes;
  };

  Router(llvm::ArrayRef<Offsets> sources, llvm::ArrayRef<Offsets> wanted) : held_(sources.vec()) {
    if (!wanted.empty())
      deliver(llvm::to_vector(llvm::seq(sources.size())), wanted);
  }

  Vals emit(KernelBuilder& k, Vals values) const {
    for (const Step& step : steps)
      values.push_back(
          k.shuffle(values[step.a], values[step.b], [&](int64_t i) { return step.lanes[i]; }));
    return llvm::map_to_vector<4>(results_, [&](size_t number) { return values[number]; });
  }

  std::vector<Step> steps;

private:
  /// The elements that are needed of one source.
  struct Part {
    size_t source;
    Offsets elements;
  };

  void deliver(llvm::ArrayRef<size_t> sources, llvm::ArrayRef<Offsets> wanted) {
    llvm::DenseSet<int64_t> needed;
    for (const Offsets& vector : wanted)
      needed.insert_range(llvm::make_filter_range(vector, [](int64_t x) { return x != kUnused; }));
    std::vector<Part> parts;
    for (const size_t source : sources) {
      Offsets elements;
      for (const int64_t element : held_[source])
        if (element != kUnused && needed.erase(element))
          elements.push_back(element);
      if (!elements.empty())
        parts.push_back({source, elements});
    }
    while (packNeighbours(parts, wanted)) {
    }
    const auto packed = llvm::map_to_vector(parts, [](const Part& part) { return part.source; });
    if (wanted.size() == 1) {
      results_.push_back(assemble(packed, wanted.front()));
      return;
    }
    deliver(packed, wanted.take_front(wanted.size() / 2));
    deliver(packed, wanted.drop_front(wanted.size() / 2));
  }

  /// Joins two parts wherever that spares several wanted vectors a shuffle each.
  bool packNeighbours(std::vector<Part>& parts, llvm::ArrayRef<Offsets> wanted) {
    const size_t before = parts.size();
    const size_t lanes = wanted.front().size();
    for (size_t i = 0; i + 1 < parts.size() && parts.size() > 2; ++i) {
      auto drawsOnBoth = [&](const Offsets& vector) {
        return llvm::all_of(llvm::ArrayRef(parts).slice(i, 2), [&](const Part& part) {
          return std::ranges::find_first_of(vector, part.elements) != vector.end();
        });
      };
      if (parts[i].elements.size() + parts[i + 1].elements.size() > lanes ||
          llvm::count_if(wanted, drawsOnBoth) < 2)
        continue;
      parts[i].elements.append(parts[i + 1].elements);
      Offsets both = parts[i].elements;
      both.resize(lanes, kUnused);
      parts[i].source = shuffle(parts[i].source, parts[i + 1].source, both);
      parts.erase(parts.begin() + i + 1);
    }
    return parts.size() < before;
  }

  size_t assemble(llvm::ArrayRef<size_t> sources, const Offsets& wanted) {
    auto isInPlace = [&](size_t lane) {
      return wanted[lane] == kUnused || wanted[lane] == held_[sources.front()][lane];
    };
    if (llvm::all_of(llvm::seq(wanted.size()), isInPlace))
      return sources.front();
    if (sources.size() <= 2)
      return shuffle(sources.front(), sources.back(), wanted);
    auto half = [&](llvm::ArrayRef<size_t> own) {
      return own.size() == 1 ? own.front() : assemble(own, wanted);
    };
    const size_t first = half(sources.take_front(sources.size() / 2));
    return shuffle(first, half(sources.drop_front(sources.size() / 2)), wanted);
  }

  /// Takes of `wanted` what the two hold. An element that can stay in its lane does, as blends are
  /// the cheapest shuffles.
  size_t shuffle(size_t a, size_t b, Offsets wanted) {
    Offsets both = held_[a];
    both.append(held_[b]);
    const int64_t lanes = std::ssize(wanted);
    Step step = {a, b, {}};
    for (int64_t lane = 0; lane < lanes; ++lane) {
      int64_t from = llvm::find(both, wanted[lane]) - both.begin();
      if (wanted[lane] == kUnused || from == 2 * lanes) {
        from = kAnyLane;
        wanted[lane] = kUnused;
      } else if (both[from / lanes * lanes + lane] == wanted[lane]) {
        from = from / lanes * lanes + lane;
      }
      step.lanes.push_back(from);
    }
    steps.push_back(step);
    held_.push_back(wanted);
    return held_.size() - 1;
  }

  std::vector<Offsets> held_;
  llvm::SmallVector<size_t> results_;
};

/// The lanes up to the last that is used.
int64_t lengthOf(const Offsets& piece) {
  return piece.rend() - llvm::find_if(llvm::reverse(piece), [](int64_t x) { return x != kUnused; });
}

bool isSplat(const Offsets& vector) {
  return llvm::all_of(vector, [&](int64_t x) { return x == kUnused || x == vector.front(); });
}

bool isContiguous(const Offsets& vector) {
  return llvm::all_of(llvm::seq(lengthOf(vector)),
                      [&](int64_t lane) { return vector[lane] == vector.front() + lane; });
}

/// Covers the elements of `vectors` by pieces of memory of one vector's length at most.
std::vector<Offsets> piecesOf(llvm::ArrayRef<Offsets> vectors, bool mayHaveGaps) {
  std::vector<int64_t> elements;
  for (const Offsets& vector : vectors)
    llvm::copy_if(vector, std::back_inserter(elements), [](int64_t x) { return x != kUnused; });
  llvm::sort(elements);
  std::vector<Offsets> pieces;
  int64_t previous = 0;
  for (const int64_t element : elements) {
    if (pieces.empty() || element - pieces.back().front() >= std::ssize(pieces.back()) ||
        (!mayHaveGaps && element > previous + 1))
      pieces.emplace_back(vectors.front().size(), kUnused).front() = element;
    pieces.back()[element - pieces.back().front()] = previous = element;
  }
  return pieces;
}

/// The distinct vectors of a load: those that are one piece of memory, and the others.
struct Loads {
  explicit Loads(llvm::ArrayRef<Offsets> vectors) {
    for (const Offsets& vector : vectors)
      if (auto& list = isSplat(vector) || isContiguous(vector) ? direct : routed;
          !llvm::is_contained(list, vector))
        list.push_back(vector);
    pieces = piecesOf(routed, true);
    for (Offsets& piece : pieces)
      if (isSplat(piece))
        piece.assign(piece.size(), int64_t{piece.front()});
  }

  std::vector<Offsets> direct, routed, pieces;
};

Val loadPiece(KernelBuilder& k, Pointer from, const Offsets& piece, int64_t readable) {
  from = from + piece.front();
  const int64_t length = lengthOf(piece);
  if (isSplat(piece))
    return k.load(from, 0);
  if (length == k.lanes || (2 * length > k.lanes && piece.front() + k.lanes <= readable))
    return k.load(from);
  // LLVM splits a short vector into powers of two.
  if (llvm::popcount<uint64_t>(length) > 2)
    return k.load(from, 1, k.firstLanes(length));
  Val part;
  k.withLanes(length, [&] { part = k.load(from); });
  return k.shuffle(part, part, [&](int64_t lane) { return lane < length ? lane : kAnyLane; });
}

void storePiece(KernelBuilder& k, Pointer to, const Offsets& piece, Val value) {
  const auto isUsed = llvm::map_to_vector(piece, [](int64_t x) { return x != kUnused; });
  const auto mask = mlir::DenseElementsAttr::get(k.vectorOf(k.getI1Type()), llvm::ArrayRef(isUsed));
  k.store(to + piece.front(), value, 1, k.emit<mlir::arith::ConstantOp>(mask));
}

} // namespace

// Booleans are shuffled as bytes.
Vals loadVectors(KernelBuilder& k, Pointer from, llvm::ArrayRef<Offsets> vectors,
                 llvm::function_ref<Val(Val)> convert) {
  if (from.element.isInteger(1) && !convert)
    return llvm::map_to_vector<4>(loadVectors(k, {from.address, k.getI8Type()}, vectors),
                                  [](Val bytes) { return bytes != 0; });
  const Loads loads(vectors);
  auto loadAll = [&](llvm::ArrayRef<Offsets> pieces, int64_t readable) {
    return llvm::map_to_vector<4>(pieces, [&](const Offsets& piece) {
      const Val loaded = loadPiece(k, from, piece, readable);
      return convert ? convert(loaded) : loaded;
    });
  };
  const Vals direct = loadAll(loads.direct, 0);
  const int64_t readable = loads.pieces.empty() ? 0 : *llvm::max_element(loads.pieces.back()) + 1;
  const Vals routed = rearrange(k, loadAll(loads.pieces, readable), loads.pieces, loads.routed);
  return llvm::map_to_vector<4>(vectors, [&](const Offsets& vector) {
    const auto found = llvm::find(loads.direct, vector);
    return found != loads.direct.end()
               ? direct[found - loads.direct.begin()]
               : routed[llvm::find(loads.routed, vector) - loads.routed.begin()];
  });
}

void storeVectors(KernelBuilder& k, Pointer to, llvm::ArrayRef<Offsets> vectors,
                  const Vals& values) {
  if (to.element.isInteger(1)) {
    storeVectors(k, {to.address, k.getI8Type()}, vectors,
                 llvm::map_to_vector<4>(values, [&](Val x) { return resize(x, k.getI8Type()); }));
    return;
  }
  // Only AVX-512 has quick masked stores.
  const std::vector<Offsets> pieces = piecesOf(vectors, /*mayHaveGaps=*/k.target.lanes == 16);
  for (auto [piece, value] : llvm::zip(pieces, rearrange(k, values, vectors, pieces)))
    storePiece(k, to, piece, value);
}

Vals rearrange(KernelBuilder& k, const Vals& values, llvm::ArrayRef<Offsets> held,
               llvm::ArrayRef<Offsets> wanted) {
  return Router(held, wanted).emit(k, values);
}

Traffic Traffic::of(llvm::ArrayRef<Offsets> vectors) {
  const Loads loads(vectors);
  return {std::ssize(loads.direct) + std::ssize(loads.pieces),
          std::ssize(Router(loads.pieces, loads.routed).steps)};
}

} // namespace ingot::codegen::cpu
