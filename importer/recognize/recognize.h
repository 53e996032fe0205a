// Layers that a model spells out, or that a decomposition has taken apart. Each function looks at
// the calls behind the one that it gets, and gives that call's result as our own layer, or nothing.
// The ops that were built for the calls behind it then have no use, and are never compiled.
#pragma once

#include "importer/calls/call.h"

namespace ingot::importer {

/// Of a multiplication or a division: RMSNorm or LayerNorm, without gain and bias.
std::optional<Value> recognizeNorm(const Call& call);
/// Of a multiplication: GELU or SiLU.
std::optional<Value> recognizeActivation(const Call& call);
/// Of an addition: x cos + rotate_half(x) sin.
std::optional<Value> recognizeRotary(const Call& call);

/// Of the product of `probabilities` and `values`.
std::optional<Value> recognizeAttention(const Call& call, const Value& probabilities,
                                        const Value& values);
/// Of an einsum.
std::optional<Value> recognizeAttention(const Call& call);

/// Of a gather: one class of each row of a log-softmax.
std::optional<Value> recognizePickedLogSoftmax(const Call& call);
/// Of a division: such losses' sum over the count of the labels that are not ignored.
std::optional<Value> recognizeMeanLoss(const Call& call);
/// The same logits, straight from their linear layer even if the model slices them or adds a bias
/// afterwards, so that a loss can join that layer.
Value straightFromHead(const Value& logits);

} // namespace ingot::importer
