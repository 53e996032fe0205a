#pragma once

#include <ingot/types.h>

#include <concepts>
#include <memory>
#include <source_location>
#include <type_traits>
#include <utility>

namespace ingot {

namespace detail {
struct Node;
class Access;
} // namespace detail

/// Where the user's code made a call. Errors, at compile time and at run time, point there.
class Here {
public:
  constexpr Here() = default;
  constexpr Here(std::source_location place) : file_(place.file_name()), line_(place.line()) {}
  /// A line in another language, such as the Python that a model was exported from.
  Here(std::string_view file, uint32_t line);

  static constexpr Here current(const char* file = __builtin_FILE(),
                                uint32_t line = __builtin_LINE()) {
    Here here;
    here.file_ = file;
    here.line_ = line;
    return here;
  }

  // NOLINTNEXTLINE(readability-identifier-naming): as in std::source_location.
  constexpr const char* file_name() const { return file_; }
  constexpr uint32_t line() const { return line_; }

private:
  const char* file_ = "";
  uint32_t line_ = 0;
};

/// A value in a graph: a shape, a type and a recipe, but no numbers yet. Cheap to copy.
class Tensor {
public:
  /// No tensor: what an optional argument defaults to.
  Tensor() = default;

  bool defined() const { return node_ != nullptr; }
  DType dtype(Here here = Here::current()) const;
  const Shape& shape(Here here = Here::current()) const;
  int rank(Here here = Here::current()) const;
  /// Here and everywhere, a negative axis counts from the innermost, which is -1.
  int64_t size(int axis, Here here = Here::current()) const;

private:
  friend class detail::Access;
  std::shared_ptr<const detail::Node> node_;
};

/// A tensor or a number on one side of an operator, with the line where it stands. A number takes
/// the type of the tensor on the other side.
struct Operand {
  Operand(Tensor tensor, Here here = Here::current()) : tensor(std::move(tensor)), here(here) {}

  template <class Number>
    requires std::is_arithmetic_v<Number>
  Operand(Number number, Here here = Here::current())
      : number(static_cast<double>(number)), isNumber(true), here(here) {}

  Tensor tensor;
  double number = 0;
  bool isNumber = false;
  Here here;
};

} // namespace ingot
