// PyTorch's tensors can change in place and share their elements, while a graph's values never
// change. A slot is such a tensor. Changing a view changes its base, and the base's other views are
// taken again when they are next read.
#pragma once

#include "importer/calls/call.h"

namespace ingot::importer {

class Slot {
public:
  Slot(Value value, pt2::TensorMeta meta) : meta(std::move(meta)), value_(std::move(value)) {}
  /// The view that `call` took of `base` as its `result`-th.
  Slot(Value value, Slot& base, const Call& call, size_t result);

  const Value& read();
  /// Under `no_grad` a change is unseen: the gradient still goes to what the tensor held.
  void write(const Value& value, bool isUnseen);

  pt2::TensorMeta meta;

private:
  Value value_;
  Slot* base_ = nullptr;
  const Call* view_ = nullptr;
  size_t result_ = 0;
  /// What the base held when `value_` was taken of it.
  Value taken_;
  int depth_ = 0;
};

/// Whether a result of `call` shares the elements of its "self".
bool aliasesSelf(const Call& call, const Value& result);

/// x without its gradient.
Value detached(Context& context, const Value& x);

/// What a tensor holds after a change that autograd does not see: the elements of `changed`, whose
/// gradient goes to `before`.
Value changedUnseen(Context& context, const Value& before, const Value& changed);

} // namespace ingot::importer
