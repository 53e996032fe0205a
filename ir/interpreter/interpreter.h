// The reference interpreter: slow, plain index loops that run the IR after any pass. It is the
// oracle for the passes and the kernels, so it shares neither their index maps nor their scalar
// code.
#pragma once

#include "ir/interpreter/array.h"
#include "ir/module.h"

#include <functional>
#include <map>
#include <string>

namespace ingot::ir {

/// The values computed so far, which `Primitive::evaluate` reads its operands from.
class Frame {
public:
  /// With `fp64`, nothing rounds to a float type: the mode for finite differences.
  explicit Frame(bool fp64 = false) : fp64_(fp64) {}

  bool isFp64() const { return fp64_; }
  bool contains(Value value) const { return values_.contains(value); }
  const Array& operator[](Value value) const { return values_.find(value)->second; }
  /// Rounds `array` to the value's type.
  void set(Value value, Array array);
  /// For an op that rounds inside.
  double round(double x, Type element) const;

private:
  bool fp64_;
  llvm::DenseMap<Value, Array> values_;
};

/// Applies `compute` to the operands' elements at each position.
Array mapElements(Operation* op, const Frame& frame,
                  llvm::function_ref<double(ArrayRef<double>)> compute);

/// Sees an op once the frame holds its results. A fusion's ops come before the fusion.
using OpObserver = std::function<void(Operation& op, const Frame& frame)>;

/// Adds the results of an op that needs neither state nor other ranks to the frame.
void evaluate(Operation& op, Frame& frame, const OpObserver& observer = {});

using NamedArrays = std::map<std::string, Array, std::less<>>;

class Interpreter {
public:
  explicit Interpreter(mlir::ModuleOp module, bool fp64 = false);

  /// Runs an entry point on those of `inputs` that it takes, and returns its results in order.
  Arrays run(Function entry, const NamedArrays& inputs);

  /// The same on all ranks of a sharded module, op by op, each with inputs of its own.
  static std::vector<Arrays> runTogether(llvm::MutableArrayRef<Interpreter> ranks, Function entry,
                                         ArrayRef<NamedArrays> inputs);

  /// Every state of the module; each starts at its fill.
  NamedArrays state;
  OpObserver observer;

private:
  void runOp(Operation& op, Frame& frame, NamedArrays& written);

  bool fp64_;
};

} // namespace ingot::ir
