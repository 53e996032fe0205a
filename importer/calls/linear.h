#pragma once

#include "importer/calls/value.h"

namespace ingot::importer {

/// x [..., inputs] times `weight` [inputs, outputs], plus a `bias` [outputs] or none.
Value linearLayer(const Value& x, const Value& weight, const Value& bias);

} // namespace ingot::importer
