#include "frontend/library/arguments.h"

#include <ingot/functional/einsum.h>
#include <ingot/functional/shapes.h>

#include <algorithm>
#include <map>

namespace ingot {

namespace {

/// A letter for each axis. The axes that "..." stands for have the codes from 1 up, counted from
/// the innermost.
using Letters = std::string;

struct Factor {
  Tensor x;
  Letters letters;
};

bool has(const Letters& letters, char letter) { return letters.find(letter) != Letters::npos; }

bool isLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

template <class Test> Letters those(Letters letters, Test holds) {
  std::erase_if(letters, [&](char letter) { return !holds(letter); });
  return letters;
}

class Einsum {
public:
  Einsum(const Call& call, std::string_view equation, const std::vector<Tensor>& operands)
      : call_(call), equation_(equation), operands_(operands) {
    std::string text = those(std::string(equation), [](char c) { return c != ' '; });
    const size_t arrow = text.find("->");
    std::string_view terms = std::string_view(text).substr(0, arrow);
    if (std::ranges::count(terms, ',') + 1 != std::ssize(operands))
      reject("a term for each operand");
    for (const Tensor& x : operands) {
      const std::string_view term = terms.substr(0, terms.find(','));
      terms.remove_prefix(std::min(term.size() + 1, terms.size()));
      addFactor(term, x);
    }
    result_ =
        arrow == std::string::npos ? implicitResult() : spelled(text.substr(arrow + 2), dots_);
    for (const char letter : result_)
      if (!sizes_.contains(letter) || std::ranges::count(result_, letter) > 1)
        reject("a result of the operands' letters, each at most once");
  }

  Tensor run() {
    for (Factor& factor : factors_)
      factor = distinct(factor);
    for (size_t i = 0; i < factors_.size(); ++i)
      factors_[i] = summed(factors_[i], neededWithout(i, i));
    while (factors_.size() > 1) {
      const auto [first, second] = bestPair();
      factors_[first] = product(factors_[first], factors_[second], neededWithout(first, second));
      factors_.erase(factors_.begin() + static_cast<ptrdiff_t>(second));
    }
    return arranged(factors_.front(), result_);
  }

private:
  [[noreturn]] void reject(std::string_view expected) const {
    std::string received = fmt::format("\"{}\"", equation_);
    for (const Tensor& x : operands_)
      received += ", " + describe(x);
    call_.reject(expected, received);
  }

  Letters spelled(std::string_view term, int64_t dots) const {
    Letters letters(term);
    const size_t start = letters.find("...");
    if (start != Letters::npos)
      letters.erase(start, 3);
    if (!std::ranges::all_of(letters, isLetter) || dots >= 'A')
      reject("terms of letters, with \"...\" at most once");
    for (int64_t code = 1; start != Letters::npos && code <= dots; ++code)
      letters.insert(start, 1, static_cast<char>(code));
    return letters;
  }

  void addFactor(std::string_view term, const Tensor& x) {
    const int64_t dots = x.rank() - std::ranges::count_if(term, isLetter);
    const Letters letters = spelled(term, dots);
    if (x.dtype() != f32 || std::ssize(letters) != x.rank())
      reject("f32 operands with an axis for each letter of their terms");
    dots_ = std::max(dots_, dots);
    for (int axis = 0; axis < x.rank(); ++axis) {
      int64_t& size = sizes_[letters[axis]];
      if ((size > 1 && x.size(axis) > 1 && size != x.size(axis)) ||
          x.size(axis) != x.shape()[letters.find(letters[axis])])
        reject("one size for each letter");
      size = std::max(size, x.size(axis));
    }
    factors_.push_back({x, letters});
  }

  Letters implicitResult() const {
    Letters all;
    for (const Factor& factor : factors_)
      all += those(factor.letters, isLetter);
    std::ranges::sort(all);
    return spelled("...", dots_) +
           those(all, [&](char c) { return std::ranges::count(all, c) == 1; });
  }

  /// Without axes of size 1, which may be broadcast, and with each letter once.
  static Factor distinct(Factor factor) {
    auto& [x, letters] = factor;
    for (int axis = x.rank() - 1; axis >= 0; --axis)
      if (x.size(axis) == 1)
        letters.erase(axis, 1);
    x = squeeze(x);
    for (size_t axis = 0; axis < letters.size();) {
      const char letter = letters[axis];
      const size_t again = letters.find(letter, axis + 1);
      if (again == Letters::npos) {
        ++axis;
        continue;
      }
      x = diagonal(x, 0, static_cast<int>(axis), static_cast<int>(again));
      letters.erase(again, 1).erase(axis, 1).push_back(letter);
    }
    return factor;
  }

  /// The letters that the result and the other factors have.
  Letters neededWithout(size_t first, size_t second) const {
    Letters needed = result_;
    for (size_t i = 0; i < factors_.size(); ++i)
      if (i != first && i != second)
        needed += factors_[i].letters;
    return needed;
  }

  static Factor summed(const Factor& factor, const Letters& needed) {
    std::vector<int> axes;
    for (int axis = 0; axis < factor.x.rank(); ++axis)
      if (!has(needed, factor.letters[axis]))
        axes.push_back(axis);
    return {sum(factor.x, axes), those(factor.letters, [&](char c) { return has(needed, c); })};
  }

  Shape shapeOf(const Letters& letters) const {
    Shape shape;
    for (const char letter : letters)
      shape.push_back(sizes_.at(letter));
    return shape;
  }

  /// With its axes in that order, and one of size 1 for each letter that it lacks.
  Tensor arranged(const Factor& factor, const Letters& letters) const {
    std::vector<int> order;
    Shape shape;
    for (const char letter : letters) {
      if (has(factor.letters, letter))
        order.push_back(static_cast<int>(factor.letters.find(letter)));
      shape.push_back(has(factor.letters, letter) ? sizes_.at(letter) : 1);
    }
    return reshape(permute(factor.x, order), shape);
  }

  std::pair<size_t, size_t> bestPair() const {
    std::map<double, std::pair<size_t, size_t>> bySize;
    for (size_t second = 1; second < factors_.size(); ++second)
      for (size_t first = 0; first < second; ++first) {
        const Letters both = factors_[first].letters + factors_[second].letters;
        const Letters needed = neededWithout(first, second);
        double elements = 1;
        for (const auto& [letter, size] : sizes_)
          elements *= has(both, letter) && has(needed, letter) ? static_cast<double>(size) : 1;
        bySize.try_emplace(elements, first, second);
      }
    return bySize.begin()->second;
  }

  Factor product(const Factor& a, const Factor& b, const Letters& needed) const {
    const Letters shared = those(a.letters, [&](char c) { return has(b.letters, c); });
    const Letters batch = those(shared, [&](char c) { return has(needed, c); });
    const Letters depth = those(shared, [&](char c) { return !has(needed, c); });
    const Letters rows = those(a.letters, [&](char c) { return !has(shared, c); });
    const Letters columns = those(b.letters, [&](char c) { return !has(shared, c); });
    const Letters letters = batch + rows + columns;
    // An outer product or a batch of dot products reuses nothing that a matmul could keep.
    if (depth.empty() || letters == batch)
      return summed({arranged(a, letters + depth) * arranged(b, letters + depth), letters + depth},
                    letters);
    const auto matrices = [&](const Factor& factor, const Letters& down, const Letters& across) {
      Shape shape = shapeOf(batch);
      shape.insert(shape.end(), {elementCount(shapeOf(down)), elementCount(shapeOf(across))});
      return reshape(arranged(factor, batch + down + across), shape);
    };
    return {
        reshape(matmul(matrices(a, rows, depth), matrices(b, depth, columns)), shapeOf(letters)),
        letters};
  }

  const Call& call_;
  std::string_view equation_;
  const std::vector<Tensor>& operands_;
  std::vector<Factor> factors_;
  std::map<char, int64_t> sizes_;
  /// The most axes that "..." stands for.
  int64_t dots_ = 0;
  Letters result_;
};

} // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands, Here here) {
  const Call call("einsum", here);
  return Einsum(call, equation, operands).run();
}

} // namespace ingot
