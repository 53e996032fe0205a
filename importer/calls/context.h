// What the calls of one import share.
#pragma once

#include "importer/calls/call.h"

#include <any>
#include <deque>

namespace ingot::importer {

struct Context {
  explicit Context(Scope root) : root(std::move(root)) {}

  /// A value that no node gives, as the result of a call of `op` on `operands`.
  Value adopt(const Op& op, Value value, std::vector<Value> operands = {});

  Scope root;
  std::deque<Call> calls;
  /// How many each layer has so far.
  std::map<std::string, int> randomOps;
  /// The exported value of each buffer, by the buffer's origin.
  std::map<const Call*, std::function<Value()>> exportedBuffers;
  /// Conditions that the model asserts, with their messages and lines.
  struct Assertion {
    Tensor holds;
    std::string message;
    Here here;
  };
  std::vector<Assertion> assertions;
  /// What recognize/masks.cpp has found out so far. All layers usually share one mask.
  std::any masks;
};

} // namespace ingot::importer
