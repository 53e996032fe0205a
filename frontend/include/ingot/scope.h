#pragma once

#include <ingot/tensor.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace ingot {

namespace detail {
struct ScopeNode;
} // namespace detail

class Scope;

/// Makes a parameter's initial value. Its scope is the parameter's own path, so the value depends
/// on the seed and that path alone.
using Initializer = std::function<Tensor(const Scope& scope, const Shape& shape)>;

/// One component of a path: a name or a layer's number.
struct PathPart {
  PathPart(const char* text, Here here = Here::current()) : text(text), here(here) {}
  PathPart(std::string_view text, Here here = Here::current()) : text(text), here(here) {}
  PathPart(std::string text, Here here = Here::current()) : text(std::move(text)), here(here) {}
  template <std::integral Number>
  PathPart(Number number, Here here = Here::current()) : text(std::to_string(number)), here(here) {}

  std::string text;
  Here here;
};

/// A place in a model, such as `g.root() / "block" / 3`. Parameters and random ops are known by
/// their paths, never by the order in which they were made.
class Scope {
public:
  Scope operator/(const PathPart& part) const;
  /// "block/3"; empty for the root.
  const std::string& path() const;
  /// Weight sharing, for a layer that runs several times: a copy of this scope whose parameters and
  /// states lie below `owner`, where the first use declares them. Its random ops keep this scope's
  /// path, so each use has its own dropout.
  Scope sharing(const Scope& owner, Here here = Here::current()) const;
  /// For building the same model again, as for a function or a step's further shape: a copy of this
  /// scope with the same path, parameters and states. `use` gives its random ops their own numbers.
  /// In a graph with steps, a parameter that is new here must be trained or frozen.
  Scope reuse(std::string_view use) const;

  /// Declares the f32 parameter `path() / name`. To share one, pass the tensor around.
  Tensor parameter(std::string_view name, const Shape& shape, const Initializer& initializer,
                   Here here = Here::current()) const;
  /// Declares state that no optimizer touches and `Step::assign` changes, such as an average of
  /// the weights. `initial` may depend on parameters, but not on inputs.
  Tensor state(std::string_view name, const Tensor& initial, Here here = Here::current()) const;
  /// Declares an f32 tensor of zeros that only named functions read and assign, such as a KV cache.
  /// It is held in the model's precision, no checkpoint has it, and each data rank has its own.
  Tensor cache(std::string_view name, const Shape& shape, Here here = Here::current()) const;

  Tensor full(const Shape& shape, double value, DType dtype = f32,
              Here here = Here::current()) const;
  Tensor constant(const Shape& shape, std::span<const float> values,
                  Here here = Here::current()) const;
  Tensor constant(const Shape& shape, std::span<const int32_t> values,
                  Here here = Here::current()) const;
  /// The i32 vector 0, 1, ..., count - 1.
  Tensor iota(int64_t count, Here here = Here::current()) const;
  /// A boolean scalar: true in a training step, false in evaluation and prediction.
  Tensor training(Here here = Here::current()) const;
  /// A boolean scalar that is true only in prediction.
  Tensor predicting(Here here = Here::current()) const;
  /// Whether `addDecoder` is building the model, which must then treat each token by itself.
  bool isDecoding() const;

private:
  friend class detail::Access;
  Scope() = default;
  std::shared_ptr<const detail::ScopeNode> node_;
};

/// Makes a function behave like a built-in op: while this lives, new ops and their errors carry
/// the caller's line instead of the function's own. The outermost CallSite on a thread wins,
/// unless it has an empty `Here()`: then the ops keep the function's own lines.
///
///     Tensor myLayer(Scope s, Tensor x, Here here = Here::current()) {
///       CallSite site(s, here);
///       if (x.rank() != 3) site.fail("myLayer needs [batch, time, width]");
class CallSite {
public:
  explicit CallSite(Here here);
  /// For a layer: its ops belong to `scope`.
  CallSite(const Scope& scope, Here here);
  CallSite(const CallSite&) = delete;
  CallSite& operator=(const CallSite&) = delete;
  ~CallSite();

  /// Throws an InputError that reads like a compiler's: "file:line: error: message".
  [[noreturn]] void fail(std::string_view message) const;

private:
  friend class detail::Access;
  const CallSite* outer_;
  Here here_;
  std::shared_ptr<const detail::ScopeNode> scope_;
};

} // namespace ingot
