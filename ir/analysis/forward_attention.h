#pragma once

#include "ir/ops.h"

namespace ingot::ir {

/// The attention that this is the gradient of. Null unless the gradient's statistics come straight
/// from it, as `autodiff` leaves them.
AttentionOp forwardOf(AttentionGradOp gradient);

} // namespace ingot::ir
